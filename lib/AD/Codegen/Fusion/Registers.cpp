#include "Fusion/Registers.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {
namespace {

int64_t lanesOf(Value vector) { return cast<VectorType>(vector.getType()).getNumElements(); }

/// These ops keep the elements in their order.
Value beforeReshapes(Value tensor) {
  while (isa_and_present<tensor::CollapseShapeOp, tensor::ExpandShapeOp>(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

} // namespace

SmallVector<SmallVector<int64_t>> pointsOf(ArrayRef<int64_t> shape) {
  SmallVector<int64_t> strides = computeStrides(shape);
  return llvm::map_to_vector(llvm::seq(ShapedType::getNumElements(shape)),
                             [&](int64_t position) { return delinearize(position, strides); });
}

Value heldVectorOf(Value tensor) {
  auto store = beforeReshapes(tensor).getDefiningOp<kernel::StoreOp>();
  auto type = cast<ShapedType>(tensor.getType());
  return store && type.hasStaticShape() && lanesOf(store.getVector()) == type.getNumElements()
             ? store.getVector()
             : nullptr;
}

ValueRange heldScalarsOf(Value tensor) {
  auto gathered = beforeReshapes(tensor).getDefiningOp<tensor::FromElementsOp>();
  return gathered ? gathered.getElements() : ValueRange();
}

Value uniformElementOf(Value tensor) {
  if (Value vector = heldVectorOf(tensor)) {
    auto splat = vector.getDefiningOp<vector::BroadcastOp>();
    return splat ? splat.getSource() : nullptr;
  }
  ValueRange scalars = heldScalarsOf(tensor);
  return !scalars.empty() && llvm::all_equal(scalars) ? scalars[0] : nullptr;
}

Value holdVector(OpBuilder &builder, Location loc, Type type, Value vector) {
  Value empty = tensor::EmptyOp::create(builder, loc, type, ValueRange());
  return kernel::StoreOp::create(builder, loc, type, vector, empty,
                                 arith::ConstantIndexOp::create(builder, loc, 0))
      .getResult();
}

Value loadVector(OpBuilder &builder, Location loc, Value tensor, const Size &offset,
                 int64_t count) {
  auto type = VectorType::get(count, getElementTypeOrSelf(tensor));
  if (std::optional<int64_t> first = offset.constant()) {
    if (Value vector = heldVectorOf(tensor))
      return shuffleLanes(builder, loc, vector, nullptr,
                          llvm::to_vector(llvm::seq(*first, *first + count)));
    if (Value element = uniformElementOf(tensor))
      return vector::BroadcastOp::create(builder, loc, type, element);
    if (ValueRange scalars = heldScalarsOf(tensor); !scalars.empty())
      return vector::FromElementsOp::create(builder, loc, type, scalars.slice(*first, count));
  }
  return kernel::LoadOp::create(builder, loc, type, tensor,
                                offset.materialize(builder, loc, builder.getIndexType()));
}

Value shuffleLanes(OpBuilder &builder, Location loc, Value first, Value second,
                   ArrayRef<int64_t> picks) {
  SmallVector<int64_t> lanes(picks);
  int64_t count = lanesOf(first);
  if (llvm::equal(lanes, llvm::seq(count)))
    return first;
  if (llvm::all_of(lanes, [&](int64_t lane) { return lane < count; })) {
    if (auto splat = first.getDefiningOp<vector::BroadcastOp>())
      return vector::BroadcastOp::create(
          builder, loc, VectorType::get(int64_t(lanes.size()), splat.getSourceType()),
          splat.getSource());
    // LLVM would not join two shuffles, for fear of a slower one.
    auto earlier = first.getDefiningOp<vector::ShuffleOp>();
    if (!earlier)
      return vector::ShuffleOp::create(builder, loc, first, first, lanes);
    for (int64_t &lane : lanes)
      lane = earlier.getMask()[lane];
    return shuffleLanes(builder, loc, earlier.getV1(), earlier.getV2(), lanes);
  }
  if (llvm::all_of(lanes, [&](int64_t lane) { return lane >= count; })) {
    for (int64_t &lane : lanes)
      lane -= count;
    return shuffleLanes(builder, loc, second, nullptr, lanes);
  }
  // Upstream lowers a shuffle of two lengths lane by lane.
  int64_t longer = std::max(count, lanesOf(second));
  auto lengthen = [&](Value vector) -> Value {
    if (lanesOf(vector) == longer)
      return vector;
    SmallVector<int64_t> own = llvm::to_vector(llvm::seq(lanesOf(vector)));
    own.resize(longer, vector::ShuffleOp::kPoisonIndex);
    return vector::ShuffleOp::create(builder, loc, vector, vector, own);
  };
  for (int64_t &lane : lanes)
    lane += lane < count ? 0 : longer - count;
  first = lengthen(first);
  return vector::ShuffleOp::create(builder, loc, first, lengthen(second), lanes);
}

} // namespace mlir::ad::codegen
