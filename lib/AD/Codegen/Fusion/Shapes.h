// The shape of every tensor of a function, and the run-time checks that make it true.

#ifndef AD_CODEGEN_FUSION_SHAPES_H
#define AD_CODEGEN_FUSION_SHAPES_H

#include "Model/Size.h"

#include "mlir/Dialect/Linalg/IR/LinalgInterfaces.h"

namespace mlir::ad::codegen {

class Shapes {
public:
  /// A size that nothing else determines becomes a `tensor.dim` beside the tensor's definition.
  Shape of(Value tensor);
  void set(Value tensor, Shape shape) { known[tensor] = std::move(shape); }
  /// Records the shapes of the results of `op`, where they follow from its operands.
  void infer(Operation *op);
  Shape loopSizes(linalg::LinalgOp op);

  /// Checks before `op` that two sizes are equal. Where it can, it then puts one in the place of
  /// the other throughout the function, so that later steps see them as the same.
  void requireEqual(Operation *op, const Size &a, const Size &b, const Twine &what);

private:
  Size resolve(const Size &size);
  bool tryReplace(Operation *op, const Size &from, const Size &to, const Twine &what);

  DenseMap<Value, Shape> known;
  DenseMap<Value, Size> replaced;
};

/// Infers the shapes in `block` and in the `scf` ops in it, and checks what the ops assume of
/// sizes and indices.
void insertChecks(Block &block, Shapes &shapes);
/// Checks that `index` is in `[0, size)`.
void checkIndex(OpBuilder &builder, Location loc, const Size &index, const Size &size);
void checkPosition(ImplicitLocOpBuilder &builder, Value tensor, ValueRange position);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_SHAPES_H
