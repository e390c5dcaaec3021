// What the iterations of an `scf.forall` touch.

#ifndef AD_ANALYSIS_PARALLEL_H
#define AD_ANALYSIS_PARALLEL_H

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad {

/// The ops that write into the result at `position`.
SmallVector<tensor::ParallelInsertSliceOp, 1> getInserts(scf::ForallOp loop, unsigned position);

/// The elements that a `tensor.extract` reads, or that an op on a slice reads or writes.
struct Part {
  explicit Part(Operation *op);

  /// True if no two iterations can have an element of it in common.
  bool isExclusive(scf::ForallOp loop) const;

  SmallVector<OpFoldResult> offsets, sizes, strides;
  /// The dimensions of size 1 that the value which is read or written does not have.
  llvm::SmallBitVector dropped;
};

/// The uses of the elements of `outer` in the loop's body.
SmallVector<OpOperand *> getUsesIn(scf::ForallOp loop, Value outer);

/// True if each iteration reads a part of the tensor here exactly once.
bool isDirectRead(scf::ForallOp loop, OpOperand &use);

/// The product of the trip counts, if they are constants.
std::optional<int64_t> countIterations(scf::ForallOp loop);

/// Whether each iteration can afford a cotangent of its own, of so many elements, for what all of
/// them read. Those are summed after the loop.
bool canSumAfterLoop(std::optional<int64_t> iterations, int64_t elements);

} // namespace mlir::ad

#endif // AD_ANALYSIS_PARALLEL_H
