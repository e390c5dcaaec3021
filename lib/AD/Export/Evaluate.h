// Computes indices that depend on no argument of the function.

#ifndef AD_EXPORT_EVALUATE_H
#define AD_EXPORT_EVALUATE_H

#include "mlir/IR/Block.h"
#include "mlir/IR/BuiltinAttributes.h"

namespace mlir::ad {

/// Follows an element back through tensors to constants. It uses only ops whose results are exact
/// or correctly rounded, so that it finds what the program would.
class Evaluator {
public:
  /// The integer that `value` is when the arguments of `block` are the indices `at`.
  std::optional<int64_t> evaluate(Value value, Block &block, ArrayRef<int64_t> at);

private:
  struct Frame;

  Attribute getScalar(Value value, Frame &frame);
  Attribute computeScalar(Value value, Frame &frame);
  Attribute getElement(Value tensor, ArrayRef<int64_t> at);
  Attribute computeElement(Value tensor, ArrayRef<int64_t> at);

  DenseMap<std::pair<Value, int64_t>, Attribute> elements;
  int depth = 0;
};

} // namespace mlir::ad

#endif // AD_EXPORT_EVALUATE_H
