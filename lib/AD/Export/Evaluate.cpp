#include "AD/Export/Evaluate.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/IR/DialectResourceBlobManager.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;

/// Bounds the recursion. Giving up only costs speed.
constexpr int kMaxDepth = 512;

/// One run of a block: one iteration of a structured op, or the region of a scatter.
struct Evaluator::Frame {
  Block &block;
  ArrayRef<int64_t> at;
  DenseMap<Value, Attribute> known;
};

std::optional<int64_t> Evaluator::evaluate(Value value, Block &block, ArrayRef<int64_t> at) {
  Frame frame{block, at, DenseMap<Value, Attribute>()};
  auto integer = dyn_cast_if_present<IntegerAttr>(getScalar(value, frame));
  return integer ? integer.getValue().trySExtValue() : std::nullopt;
}

Attribute Evaluator::getScalar(Value value, Frame &frame) {
  if (Attribute known = frame.known.lookup(value); known || depth == kMaxDepth)
    return known;
  ++depth;
  Attribute result = computeScalar(value, frame);
  --depth;
  return frame.known[value] = result;
}

Attribute Evaluator::computeScalar(Value value, Frame &frame) {
  if (Attribute constant; matchPattern(value, m_Constant(&constant)))
    return isa<IntegerAttr, FloatAttr>(constant) ? constant : nullptr;
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    if (argument.getOwner() != &frame.block)
      return nullptr;
    auto structured = dyn_cast<linalg::LinalgOp>(frame.block.getParentOp());
    if (!structured)
      return IntegerAttr::get(value.getType(), frame.at[argument.getArgNumber()]);
    OpOperand *operand = structured.getMatchingOpOperand(argument);
    if (!isa<ShapedType>(operand->get().getType()))
      return getScalar(operand->get(), frame);
    return getElement(operand->get(), structured.getMatchingIndexingMap(operand).compose(frame.at));
  }

  Operation *op = value.getDefiningOp();
  if (auto index = dyn_cast<linalg::IndexOp>(op))
    return op->getBlock() == &frame.block
               ? IntegerAttr::get(value.getType(), frame.at[index.getDim()])
               : nullptr;
  auto extract = dyn_cast<tensor::ExtractOp>(op);
  if (!extract && !isa_and_present<arith::ArithDialect>(op->getDialect()) &&
      !isa<affine::AffineApplyOp, math::FloorOp, math::CeilOp, math::RoundOp, math::RoundEvenOp,
           math::AbsFOp, math::AbsIOp>(op))
    return nullptr;
  SmallVector<Attribute> operands;
  for (Value operand : op->getOperands().drop_front(extract ? 1 : 0))
    if (!operands.emplace_back(getScalar(operand, frame)))
      return nullptr;
  if (extract)
    return getElement(extract.getTensor(), llvm::map_to_vector(operands, [](Attribute index) {
                        return cast<IntegerAttr>(index).getInt();
                      }));
  // Its folder refuses to round.
  if (auto narrow = dyn_cast<arith::TruncFOp>(op); narrow && !narrow.getRoundingmode())
    return FloatAttr::get(value.getType(), cast<FloatAttr>(operands[0]).getValueAsDouble());

  // A folder may change its op, so it is given a copy.
  OwningOpRef<Operation *> copy = op->clone();
  SmallVector<OpFoldResult> results;
  if (failed(copy->fold(operands, results)) || results.empty())
    return nullptr;
  OpFoldResult result = results[cast<OpResult>(value).getResultNumber()];
  if (auto other = dyn_cast<Value>(result))
    return other.getDefiningOp() == *copy ? nullptr : getScalar(other, frame);
  return isa<IntegerAttr, FloatAttr>(cast<Attribute>(result)) ? cast<Attribute>(result) : nullptr;
}

Attribute Evaluator::getElement(Value tensor, ArrayRef<int64_t> at) {
  auto type = dyn_cast<RankedTensorType>(tensor.getType());
  if (!type || !type.hasStaticShape() || depth == kMaxDepth)
    return nullptr;
  for (auto [index, size] : llvm::zip_equal(at, type.getShape()))
    if (index < 0 || index >= size)
      return nullptr;
  std::pair key(tensor, linearize(at, computeStrides(type.getShape())));
  if (Attribute known = elements.lookup(key))
    return known;
  ++depth;
  Attribute result = computeElement(tensor, at);
  --depth;
  return elements[key] = result;
}

static Attribute readConstant(Attribute constant, Type element, int64_t position) {
  if (!element.isIntOrIndexOrFloat())
    return nullptr;
  if (auto dense = dyn_cast<DenseElementsAttr>(constant))
    return *(dense.value_begin<Attribute>() + position);
  auto resource = dyn_cast<DenseResourceElementsAttr>(constant);
  if (!resource || !element.isIntOrFloat() || element.getIntOrFloatBitWidth() % 8)
    return nullptr;
  size_t bytes = element.getIntOrFloatBitWidth() / 8;
  ArrayRef<char> data = resource.getData();
  if (data.size() < (position + 1) * bytes)
    return nullptr;
  return *DenseElementsAttr::getFromRawBuffer(RankedTensorType::get({}, element),
                                              data.slice(position * bytes, bytes))
              .value_begin<Attribute>();
}

Attribute Evaluator::computeElement(Value tensor, ArrayRef<int64_t> at) {
  auto type = cast<RankedTensorType>(tensor.getType());
  int64_t position = linearize(at, computeStrides(type.getShape()));
  if (Attribute constant; matchPattern(tensor, m_Constant(&constant)))
    return readConstant(constant, type.getElementType(), position);
  Operation *op = tensor.getDefiningOp();
  if (isa_and_present<tensor::ExpandShapeOp, tensor::CollapseShapeOp, tensor::CastOp>(op)) {
    auto source = cast<ShapedType>(op->getOperand(0).getType());
    if (!source.hasStaticShape())
      return nullptr;
    return getElement(op->getOperand(0), delinearize(position, computeStrides(source.getShape())));
  }
  if (auto slice = dyn_cast_if_present<tensor::ExtractSliceOp>(op)) {
    if (slice->getNumOperands() > 1)
      return nullptr;
    SmallVector<int64_t> from = delinearize(position, computeStrides(slice.getStaticSizes()));
    for (auto [index, offset, stride] :
         llvm::zip_equal(from, slice.getStaticOffsets(), slice.getStaticStrides()))
      index = offset + index * stride;
    return getElement(slice.getSource(), from);
  }
  auto structured = dyn_cast_if_present<linalg::LinalgOp>(op);
  if (!structured)
    return nullptr;
  auto result = cast<OpResult>(tensor);
  AffineMap map = structured.getIndexingMapMatchingResult(result);
  if (!map.isPermutation())
    return nullptr;
  SmallVector<int64_t> loops(at.size());
  for (auto [dim, index] : llvm::enumerate(at))
    loops[map.getDimPosition(dim)] = index;
  Frame frame{*structured.getBlock(), loops, DenseMap<Value, Attribute>()};
  return getScalar(frame.block.back().getOperand(result.getResultNumber()), frame);
}
