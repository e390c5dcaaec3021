// Turns mutable state into values that control flow carries.

#ifndef AD_IMPORT_THREADING_H
#define AD_IMPORT_THREADING_H

#include "mlir/IR/Builders.h"

namespace mlir::ad {

/// Visits ops in program order, and knows the contents of each *cell* at each. A loop or a branch
/// gets a result for each cell that it writes.
class Threading {
public:
  virtual ~Threading() = default;

protected:
  /// Fails, after an error, at a write inside an op that cannot carry it.
  LogicalResult thread(Block &block);

  /// The cells that the op writes, itself or in its regions.
  SetVector<Value> findWrites(Operation *op);

  /// The cells that the op itself writes.
  virtual SmallVector<Value> getOwnWrites(Operation *op) = 0;
  /// Makes the op read and update `contents`. It may erase the op.
  virtual void rewrite(Operation *op) = 0;

  DenseMap<Value, Value> contents;

private:
  LogicalResult threadRegions(Operation *op);
};

} // namespace mlir::ad

#endif // AD_IMPORT_THREADING_H
