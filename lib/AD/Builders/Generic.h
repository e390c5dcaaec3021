// Builds a `linalg.generic` from the inside out: first its body, then its operands.

#ifndef AD_BUILDERS_GENERIC_H
#define AD_BUILDERS_GENERIC_H

#include "AD/Builders/Sizes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::ad {

/// A tensor, and the element that each iteration of a nest touches.
struct Access {
  Value tensor;
  AffineMap map;
};

/// A tensor that may not exist yet.
struct Destination {
  /// Null for zeros.
  Value tensor;
  RankedTensorType type;
  Sizes sizes;
};

/// A loop of a nest either has a value or, if that is null, still runs.
using BoundLoops = ArrayRef<Value>;

/// The strided slice that an access touches, with the simpler map that reads it.
struct View {
  /// Fails if the elements are no such slice. `map` is then in terms of the loops that still run.
  static std::optional<View> find(ImplicitLocOpBuilder &builder, AffineMap map,
                                  ArrayRef<OpFoldResult> loops, BoundLoops bound,
                                  ArrayRef<OpFoldResult> tensorSizes);

  Value extract(ImplicitLocOpBuilder &builder, Value tensor) const;
  Value insert(ImplicitLocOpBuilder &builder, Value part, Value tensor) const;

  Sizes offsets, sizes, strides;
  /// The sizes without those that no running loop indexes.
  Sizes shape;
  AffineMap map;
};

class GenericBuilder {
public:
  /// The builder emits into the body from now until the nest is finished or destroyed.
  GenericBuilder(ImplicitLocOpBuilder &builder, Sizes loops);
  ~GenericBuilder();
  GenericBuilder(const GenericBuilder &) = delete;
  GenericBuilder &operator=(const GenericBuilder &) = delete;

  AffineMap getIdentity() const { return builder.getMultiDimIdentityMap(loops.size()); }
  Value getIndex(unsigned loop) { return linalg::IndexOp::create(builder, loop); }
  SmallVector<Value> getIndices();
  /// The indices of a larger nest, of which this one has the loops that are not bound.
  SmallVector<Value> getIndices(BoundLoops bound);

  /// The element of a tensor. A scalar is returned as it is.
  Value read(Value operand, AffineMap map);
  /// The same for an access of such a larger nest.
  Value read(const Access &access, ArrayRef<OpFoldResult> allLoops, BoundLoops bound);
  /// Makes a tensor the destination of the next result, and gives its running element.
  Value addOutput(Value tensor, AffineMap map);

  /// Emits `action` before the nest.
  template <typename Action>
  auto outside(Action action) {
    OpBuilder::InsertionGuard guard(builder);
    builder.restoreInsertionPoint(outer);
    return action();
  }

  /// Each of these three finishes the nest, and drops whatever its results do not need. That
  /// includes assertions, which the primal has made.
  SmallVector<Value> yield(ValueRange elements, bool keepsEffects = false);
  /// A new tensor with a dimension for each loop.
  Value collect(Value element);
  /// Adds `term` into the element of the destination that `map` gives, whatever the map.
  Value accumulate(Value term, const Destination &destination, AffineMap map);

private:
  friend class Accumulation;

  /// Erases the ops and inputs that `elements` do not need.
  void trim(ValueRange elements, bool keepsEffects = false);

  ImplicitLocOpBuilder &builder;
  OpBuilder::InsertPoint outer;
  Sizes loops;
  SmallVector<Access> inputs, outputs;
  std::unique_ptr<Block> body;
};

/// The sizes of the loops of a structured op, given a way to get those of an operand.
Sizes getLoopSizes(linalg::LinalgOp op, function_ref<Sizes(Value)> getOperandSizes);

/// The sizes of the loops that still run.
Sizes getRunningLoops(ArrayRef<OpFoldResult> loops, BoundLoops bound);

/// The position that a map gives, in `arith` ops.
SmallVector<Value> applyMap(ImplicitLocOpBuilder &builder, AffineMap map, ValueRange indices);

/// Copies an op of a structured op's body, with `indices` in place of its `linalg.index` ops.
void cloneBodyOp(OpBuilder &builder, Operation &op, IRMapping &mapping, ValueRange indices);

} // namespace mlir::ad

#endif // AD_BUILDERS_GENERIC_H
