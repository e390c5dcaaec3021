// The ops of `tensor` that compute their elements, as `linalg` and loops.

#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::tensor;

static LogicalResult decomposeSplat(SplatOp op, DecomposeBuilder &b) {
  Sizes sizes = getMixedValues(op.getType().getShape(), op.getDynamicSizes(), b);
  return b.replace(op, createFilled(b, op.getType(), sizes, op.getInput()));
}

static Value generate(ImplicitLocOpBuilder &b, RankedTensorType type, const Sizes &sizes,
                      Block &body) {
  Value init = createEmpty(b, type, sizes);
  GenericBuilder nest(b, sizes);
  nest.addOutput(init, nest.getIdentity());
  return nest.yield(inlineBlock(b, body, nest.getIndices()), /*keepsEffects=*/true).front();
}

static LogicalResult decomposeGenerate(GenerateOp op, DecomposeBuilder &b) {
  Sizes sizes = getMixedValues(op.getType().getShape(), op.getDynamicExtents(), b);
  return b.replace(op, generate(b, op.getType(), sizes, op.getBody().front()));
}

static LogicalResult decomposePad(PadOp op, DecomposeBuilder &b) {
  Value padding = op.getConstantPaddingValue();
  if (padding && !b.isActive(padding))
    return failure();
  Sizes inner = getSizes(b, op.getSource()), sizes, low = op.getMixedLowPad();
  for (auto [before, size, after] : llvm::zip_equal(low, inner, op.getMixedHighPad()))
    sizes.push_back(Index(b, before) + size + after);
  RankedTensorType type = getTensorType(sizes, op.getType().getElementType());
  Value padded;
  if (padding) {
    padded = createFilled(b, type, sizes, padding);
  } else {
    // The region runs only where there is padding: elsewhere it might read out of range.
    GenericBuilder nest(b, sizes);
    SmallVector<Value> indices = nest.getIndices();
    Value isInside = createConstant(b, b.getI1Type(), 1);
    for (auto [index, before, size] : llvm::zip_equal(indices, low, inner))
      isInside = arith::AndIOp::create(b, isInside,
                                       arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                                             (Index(b, index) - before).getValue(),
                                                             Index(b, size).getValue()));
    auto element = scf::IfOp::create(
        b, isInside,
        [&](OpBuilder &, Location) {
          scf::YieldOp::create(b, createZero(b, type.getElementType()));
        },
        [&](OpBuilder &, Location) {
          scf::YieldOp::create(b, inlineBlock(b, *op.getBody(), indices));
        });
    padded = nest.collect(element.getResult(0));
  }
  // The verifier wants even an empty slice to start within the tensor.
  if (llvm::any_of(inner, isZeroInteger))
    return b.replace(op, castTo(b, padded, op.getType()));
  Value source = castTo(b, op.getSource(), getTensorType(inner, type.getElementType()));
  padded =
      InsertSliceOp::create(b, source, padded, low, inner, Sizes(low.size(), b.getIndexAttr(1)));
  return b.replace(op, castTo(b, padded, op.getType()));
}

/// The position in the table of the element of a gather's result, or of a scatter's source, that
/// is at `position`. Its first dimensions choose a row of `indices`. The others are those of the
/// table, with or without the ones that the row fixes.
static SmallVector<Value> locate(ImplicitLocOpBuilder &b, ValueRange position, Value indices,
                                 ArrayRef<int64_t> dims, int64_t tableRank) {
  int64_t rowRank = cast<ShapedType>(indices.getType()).getRank() - 1;
  ValueRange rest = position.drop_front(rowRank);
  bool keepsUnitDims = static_cast<int64_t>(rest.size()) == tableRank;
  SmallVector<Value> located;
  for (int64_t dim = 0, next = 0; dim < tableRank; ++dim) {
    const int64_t *fixed = llvm::find(dims, dim);
    if (fixed == dims.end()) {
      located.push_back(rest[keepsUnitDims ? dim : next++]);
      continue;
    }
    SmallVector<Value> entry(position.take_front(rowRank));
    entry.push_back(Index(b, fixed - dims.begin()).getValue());
    Value index = ExtractOp::create(b, indices, entry);
    located.push_back(
        index.getType().isIndex() ? index : arith::IndexCastOp::create(b, b.getIndexType(), index));
  }
  return located;
}

static LogicalResult decomposeGather(GatherOp op, DecomposeBuilder &b) {
  Sizes sizes = getSizes(b, op.getIndices()), table = getSizes(b, op.getSource());
  sizes.pop_back();
  bool keepsUnitDims = static_cast<size_t>(op.getType().getRank()) == sizes.size() + table.size();
  for (auto [dim, size] : llvm::enumerate(table)) {
    if (!llvm::is_contained(op.getGatherDims(), dim))
      sizes.push_back(size);
    else if (keepsUnitDims)
      sizes.push_back(b.getIndexAttr(1));
  }
  GenericBuilder nest(b, sizes);
  SmallVector<Value> position =
      locate(b, nest.getIndices(), op.getIndices(), op.getGatherDims(), table.size());
  return b.replace(
      op, castTo(b, nest.collect(ExtractOp::create(b, op.getSource(), position)), op.getType()));
}

static LogicalResult decomposeScatter(ScatterOp op, DecomposeBuilder &b) {
  auto write = [&](ValueRange position, ValueRange tables) -> SmallVector<Value> {
    Value element = ExtractOp::create(b, op.getSource(), position);
    return {InsertOp::create(
        b, element, tables[0],
        locate(b, position, op.getIndices(), op.getScatterDims(), op.getType().getRank()))};
  };
  return b.replace(op, createLoopNest(b, getSizes(b, op.getSource()), op.getDest(), write));
}

/// With a stride of 0 a slice reads one element many times, which only a gather can transpose.
static LogicalResult decomposeRepeatingSlice(ExtractSliceOp op, DecomposeBuilder &b) {
  if (llvm::none_of(op.getMixedStrides(), isZeroInteger))
    return failure();
  llvm::SmallBitVector dropped = op.getDroppedDims();
  Sizes sizes;
  for (auto [dim, size] : llvm::enumerate(op.getMixedSizes()))
    if (!dropped[dim])
      sizes.push_back(size);
  GenericBuilder nest(b, sizes);
  SmallVector<Value> position;
  unsigned loop = 0;
  for (auto [dim, offset, stride] : llvm::enumerate(op.getMixedOffsets(), op.getMixedStrides())) {
    Index step = dropped[dim] ? Index(b, 0) : Index(b, nest.getIndex(loop++));
    position.push_back((step * stride + offset).getValue());
  }
  return b.replace(
      op, castTo(b, nest.collect(ExtractOp::create(b, op.getSource(), position)), op.getType()));
}

void ad::attachTensorDecomposeRules(MLIRContext *context) {
  attachRule<decomposeRepeatingSlice>(context);
  attachRule<decomposeSplat>(context);
  attachRule<decomposeGenerate>(context);
  attachRule<decomposePad>(context);
  attachRule<decomposeGather>(context);
  attachRule<decomposeScatter>(context);
}
