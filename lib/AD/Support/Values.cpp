#include "AD/Support/Values.h"

#include "AD/IR/ADOps.h"
#include "AD/Support/Nest.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

Value ad::createConstant(ImplicitLocOpBuilder &builder, Type type, double value) {
  if (auto complex = dyn_cast<ComplexType>(type)) {
    Type part = complex.getElementType();
    return complex::ConstantOp::create(
        builder, type,
        builder.getArrayAttr({builder.getFloatAttr(part, value), builder.getFloatAttr(part, 0)}));
  }
  Type element = getElementTypeOrSelf(type);
  TypedAttr attribute;
  if (isa<FloatType>(element))
    attribute = builder.getFloatAttr(element, value);
  else
    attribute = builder.getIntegerAttr(element, static_cast<int64_t>(value));
  if (auto shaped = dyn_cast<ShapedType>(type))
    attribute = DenseElementsAttr::get(shaped, Attribute(attribute));
  return arith::ConstantOp::create(builder, attribute);
}

Value ad::createEmpty(ImplicitLocOpBuilder &builder, Type type, ArrayRef<OpFoldResult> sizes) {
  return tensor::EmptyOp::create(builder, type, getDynamicSizes(builder, type, sizes));
}

Value ad::createFilled(ImplicitLocOpBuilder &builder, Type type, ArrayRef<OpFoldResult> sizes,
                       Value element) {
  return linalg::FillOp::create(builder, element, createEmpty(builder, type, sizes)).getResult(0);
}

Value ad::createZero(ImplicitLocOpBuilder &builder, Type type, ArrayRef<OpFoldResult> sizes) {
  if (auto tensor = dyn_cast<RankedTensorType>(type))
    return createFilled(builder, type, sizes, createConstant(builder, tensor.getElementType(), 0));
  return createConstant(builder, type, 0);
}

Value ad::createZeroLike(ImplicitLocOpBuilder &builder, Value value) {
  return createZero(builder, value.getType(), getSizes(builder, value));
}

/// An elementwise op, whose body is also given the elements of `inits`.
static SmallVector<Value> mapInto(ImplicitLocOpBuilder &builder, ValueRange inputs,
                                  ValueRange inits,
                                  function_ref<SmallVector<Value>(ValueRange)> body) {
  int64_t rank = cast<RankedTensorType>(inits.front().getType()).getRank();
  SmallVector<AffineMap> maps(inputs.size() + inits.size(), builder.getMultiDimIdentityMap(rank));
  SmallVector<utils::IteratorType> iterators(rank, utils::IteratorType::parallel);
  return linalg::GenericOp::create(builder, inits.getTypes(), inputs, inits, maps, iterators,
                                   [&](OpBuilder &, Location, ValueRange elements) {
                                     linalg::YieldOp::create(builder, body(elements));
                                   })
      .getResults();
}

Value ad::createSum(ImplicitLocOpBuilder &builder, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  if (isa<RankedTensorType>(lhs.getType()))
    return mapInto(builder, rhs, lhs, [&](ValueRange elements) -> SmallVector<Value> {
      return {createSum(builder, elements[1], elements[0])};
    })[0];
  if (isa<ComplexType>(lhs.getType()))
    return complex::AddOp::create(builder, lhs, rhs);
  if (isa<FloatType>(getElementTypeOrSelf(lhs)))
    return arith::AddFOp::create(builder, lhs, rhs);
  return arith::AddIOp::create(builder, lhs, rhs);
}

SmallVector<Value> ad::mapElements(ImplicitLocOpBuilder &builder, ValueRange operands,
                                   TypeRange resultTypes,
                                   function_ref<SmallVector<Value>(ValueRange)> body) {
  auto isTensor = [](Value value) { return isa<RankedTensorType>(value.getType()); };
  SmallVector<Value> tensors = llvm::filter_to_vector(operands, isTensor);
  if (tensors.empty())
    return body(operands);
  Sizes sizes = getSizes(builder, tensors.front());
  SmallVector<Value> inits = llvm::map_to_vector(
      resultTypes, [&](Type type) { return createEmpty(builder, type, sizes); });
  return mapInto(builder, tensors, inits, [&](ValueRange elements) {
    size_t next = 0;
    return body(llvm::map_to_vector(
        operands, [&](Value operand) { return isTensor(operand) ? elements[next++] : operand; }));
  });
}

Value ad::convertElements(ImplicitLocOpBuilder &builder, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  auto shaped = dyn_cast<ShapedType>(value.getType());
  Type type = shaped ? shaped.clone(element) : element;
  if (isa<RankedTensorType>(type))
    return mapElements(builder, value, type, [&](ValueRange elements) -> SmallVector<Value> {
      return {convertElements(builder, elements[0], element)};
    })[0];
  if (from.getIntOrFloatBitWidth() < element.getIntOrFloatBitWidth())
    return arith::ExtFOp::create(builder, type, value);
  return arith::TruncFOp::create(builder, type, value);
}

Type ad::getAccumulatorType(Type element) {
  auto real = dyn_cast<FloatType>(element);
  return real && real.getWidth() < 32 ? Float32Type::get(element.getContext()) : element;
}

Value ad::castTo(ImplicitLocOpBuilder &builder, Value value, Type type) {
  return value.getType() == type ? value : tensor::CastOp::create(builder, type, value);
}

Value ad::createReshape(ImplicitLocOpBuilder &builder, Value tensor, RankedTensorType type,
                        ArrayRef<OpFoldResult> sizes) {
  auto from = cast<RankedTensorType>(tensor.getType());
  if (from.getRank() == type.getRank() && from.getRank() <= 1)
    return castTo(builder, tensor, type);
  auto getAllDims = [](ShapedType shaped) {
    return SmallVector<ReassociationIndices>{
        ReassociationIndices(llvm::to_vector(llvm::seq(shaped.getRank())))};
  };
  Type element = type.getElementType();
  auto getFlatType = [&](ShapedType shaped) {
    return RankedTensorType::get(
        {shaped.hasStaticShape() ? shaped.getNumElements() : ShapedType::kDynamic}, element);
  };
  SmallVector<ReassociationIndices> none;
  Value flat = tensor;
  if (from.getRank() == 0)
    flat = tensor::ExpandShapeOp::create(builder, getFlatType(from), tensor, none);
  else if (from.getRank() > 1)
    flat = tensor::CollapseShapeOp::create(builder, tensor, getAllDims(from));
  flat = castTo(builder, flat, getFlatType(type));
  if (type.getRank() == 0)
    return tensor::CollapseShapeOp::create(builder, type, flat, none);
  if (type.getRank() == 1)
    return flat;
  if (type.hasStaticShape())
    return tensor::ExpandShapeOp::create(builder, type, flat, getAllDims(type));
  // Stock MLIR can lower neither an expansion into several dynamic sizes, nor a shape of `index`.
  Value shape =
      tensor::FromElementsOp::create(builder, llvm::map_to_vector(sizes, [&](OpFoldResult size) {
                                       return builder.createOrFold<arith::IndexCastOp>(
                                           builder.getI64Type(), Index(builder, size).getValue());
                                     }));
  return tensor::ReshapeOp::create(builder, type, flat, shape);
}

Value ad::createExpansion(ImplicitLocOpBuilder &builder, Value tensor, RankedTensorType type,
                          ArrayRef<ReassociationIndices> groups, ArrayRef<OpFoldResult> sizes) {
  if (llvm::any_of(groups, [&](const ReassociationIndices &group) {
        return llvm::count_if(group, [&](int64_t dim) { return type.isDynamicDim(dim); }) > 1;
      }))
    return createReshape(builder, tensor, type, sizes);
  tensor = castTo(builder, tensor, tensor::CollapseShapeOp::inferCollapsedType(type, groups));
  return tensor::ExpandShapeOp::create(
      builder, type, tensor, groups,
      getMixedValues(type.getShape(), getDynamicSizes(builder, type, sizes), builder));
}

Value ad::createScatterAdd(ImplicitLocOpBuilder &builder, Value updates, Value destination,
                           function_ref<SmallVector<Value>(ValueRange)> getPosition) {
  auto op = ScatterAddOp::create(builder, destination.getType(), updates, destination);
  OpBuilder::InsertionGuard guard(builder);
  Block *block = builder.createBlock(&op.getPosition());
  for (int64_t dim = 0; dim < op.getUpdates().getType().getRank(); ++dim)
    block->addArgument(builder.getIndexType(), builder.getLoc());
  YieldOp::create(builder, getPosition(block->getArguments()));
  return op;
}

Value ad::repeat(ImplicitLocOpBuilder &builder, Value value, OpFoldResult count,
                 RankedTensorType type) {
  value = vectorToTensor(builder, value);
  Sizes sizes = getSizes(builder, value);
  sizes.insert(sizes.begin(), count);
  if (TypedAttr constant = getSplatConstant(value))
    return createFilled(builder, type, sizes, arith::ConstantOp::create(builder, constant));
  if (!isa<RankedTensorType>(value.getType()))
    return createFilled(builder, type, sizes, value);
  return linalg::BroadcastOp::create(builder, value, createEmpty(builder, type, sizes),
                                     ArrayRef<int64_t>{0})
      ->getResult(0);
}

Value ad::moveToFront(ImplicitLocOpBuilder &builder, Value tensor, int64_t dim) {
  auto order = llvm::to_vector(llvm::seq(cast<RankedTensorType>(tensor.getType()).getRank()));
  std::rotate(order.begin(), order.begin() + dim, order.begin() + dim + 1);
  return permute(builder, tensor, order);
}

Value ad::permute(ImplicitLocOpBuilder &builder, Value tensor, ArrayRef<int64_t> order) {
  if (isIdentityPermutation(order))
    return tensor;
  auto type = cast<RankedTensorType>(tensor.getType());
  Value init = createEmpty(builder, type.clone(applyPermutation(type.getShape(), order)),
                           applyPermutation(getSizes(builder, tensor), order));
  return linalg::TransposeOp::create(builder, tensor, init, order)->getResult(0);
}

Sizes ad::getRowSizes(OpBuilder &builder, Value value) {
  if (auto vector = dyn_cast<VectorType>(value.getType()))
    return getAsIndexOpFoldResult(builder.getContext(), vector.getShape());
  return getSizes(builder, value);
}

Value ad::vectorToTensor(ImplicitLocOpBuilder &builder, Value value) {
  auto type = dyn_cast<VectorType>(value.getType());
  if (!type)
    return value;
  SmallVector<int64_t> strides = computeStrides(type.getShape());
  SmallVector<Value> elements;
  for (int64_t position = 0; position < type.getNumElements(); ++position)
    elements.push_back(vector::ExtractOp::create(builder, value, delinearize(position, strides)));
  return tensor::FromElementsOp::create(
      builder, RankedTensorType::get(type.getShape(), type.getElementType()), elements);
}

Value ad::tensorToVector(ImplicitLocOpBuilder &builder, Value tensor, Type type) {
  auto vector = dyn_cast<VectorType>(type);
  if (!vector)
    return tensor;
  SmallVector<int64_t> strides = computeStrides(vector.getShape());
  SmallVector<Value> elements;
  for (int64_t position = 0; position < vector.getNumElements(); ++position) {
    SmallVector<Value> indices = llvm::map_to_vector(
        delinearize(position, strides), [&](int64_t i) { return Index(builder, i).getValue(); });
    elements.push_back(tensor::ExtractOp::create(builder, tensor, indices));
  }
  return vector::FromElementsOp::create(builder, vector, elements);
}

namespace {
/// The slice that holds one row.
struct RowSlice {
  RowSlice(Builder &builder, OpFoldResult row, ShapedType type, ArrayRef<OpFoldResult> rowSizes)
      : offsets(type.getRank() + 1, builder.getIndexAttr(0)),
        strides(type.getRank() + 1, builder.getIndexAttr(1)), sizes(strides) {
    offsets.front() = row;
    llvm::copy(rowSizes, sizes.begin() + 1);
  }
  Sizes offsets, strides, sizes;
};
} // namespace

Value ad::readRow(ImplicitLocOpBuilder &builder, Value rows, OpFoldResult row, Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return tensor::ExtractOp::create(builder, rows, Index(builder, row).getValue());
  Sizes sizes;
  for (int64_t dim = 0; dim < shaped.getRank(); ++dim)
    sizes.push_back(getSize(builder, rows, dim + 1));
  if (llvm::any_of(sizes, isZeroInteger))
    return createEmpty(builder, type, sizes);
  RowSlice slice(builder, row, shaped, sizes);
  Value tensor =
      tensor::ExtractSliceOp::create(builder, getTensorType(sizes, shaped.getElementType()), rows,
                                     slice.offsets, slice.sizes, slice.strides);
  return isa<VectorType>(type) ? tensorToVector(builder, tensor, type)
                               : castTo(builder, tensor, type);
}

Value ad::writeRow(ImplicitLocOpBuilder &builder, Value rows, OpFoldResult row, Value value) {
  if (!isa<ShapedType>(value.getType()))
    return tensor::InsertOp::create(builder, value, rows, Index(builder, row).getValue());
  value = vectorToTensor(builder, value);
  Sizes sizes = getSizes(builder, value);
  if (llvm::any_of(sizes, isZeroInteger))
    return rows;
  RankedTensorType type = getTensorType(sizes, getElementTypeOrSelf(value));
  RowSlice slice(builder, row, type, sizes);
  return tensor::InsertSliceOp::create(builder, castTo(builder, value, type), rows, slice.offsets,
                                       slice.sizes, slice.strides);
}

/// The value that an op only repeats or moves the elements of, or null.
static Value getRepeatedValue(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto op = dyn_cast_if_present<linalg::LinalgOp>(argument.getOwner()->getParentOp());
    if (!op || !op.getBlock()->mightHaveTerminator() ||
        argument.getArgNumber() >= op->getNumOperands())
      return nullptr;
    OpOperand *operand = op.getMatchingOpOperand(argument);
    bool isRunningValue = op.isDpsInit(operand) && !writesEachElementOnce(op, operand);
    return isRunningValue ? nullptr : operand->get();
  }
  Operation *op = value.getDefiningOp();
  if (isa<tensor::SplatOp, tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
          tensor::ReshapeOp, tensor::ExtractSliceOp, tensor::ExtractOp, vector::BroadcastOp>(op) ||
      (isa<tensor::FromElementsOp>(op) && op->getNumOperands() == 1))
    return op->getOperand(0);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    auto result = cast<OpResult>(value);
    if (writesEachElementOnce(structured, structured.getDpsInitOperand(result.getResultNumber())))
      return structured.getBlock()->back().getOperand(result.getResultNumber());
  }
  return nullptr;
}

/// How many ops a search for a constant looks through.
static constexpr int kConstantDepth = 12;

TypedAttr ad::getSplatConstant(Value value) {
  for (int depth = 0; value && depth < kConstantDepth; ++depth, value = getRepeatedValue(value)) {
    Attribute constant;
    if (!matchPattern(value, m_Constant(&constant)))
      continue;
    if (auto splat = dyn_cast<SplatElementsAttr>(constant))
      constant = splat.getSplatValue<Attribute>();
    return isa<FloatAttr, IntegerAttr>(constant) ? cast<TypedAttr>(constant) : nullptr;
  }
  return nullptr;
}

static bool isZeroAttribute(Attribute attribute) {
  if (auto parts = dyn_cast<ArrayAttr>(attribute))
    return llvm::all_of(parts, isZeroAttribute);
  if (auto splat = dyn_cast<SplatElementsAttr>(attribute))
    return isZeroAttribute(splat.getSplatValue<Attribute>());
  return matchPattern(attribute, m_AnyZeroFloat()) || matchPattern(attribute, m_Zero());
}

/// `budget` bounds the number of values that the search visits.
static bool isZeroWithin(Value value, int &budget) {
  if (--budget < 0)
    return false;
  if (Attribute constant; matchPattern(value, m_Constant(&constant)))
    return isZeroAttribute(constant);
  if (Value repeated = getRepeatedValue(value))
    return isZeroWithin(repeated, budget);
  Operation *op = value.getDefiningOp();
  auto isZero = [&](Value operand) { return isZeroWithin(operand, budget); };
  if (!op)
    return false;
  if (isa<tensor::EmptyOp, ZeroOp>(op))
    return true;
  if (isa<arith::MulFOp, complex::MulOp>(op) ||
      (isa<ScaleOp>(op) && !cast<ScaleOp>(op).getDivide()))
    return llvm::any_of(op->getOperands(), isZero);
  if (isa<arith::DivFOp, ScaleOp, arith::NegFOp, arith::ExtFOp, arith::TruncFOp, arith::SIToFPOp>(
          op))
    return isZero(op->getOperand(0));
  if (isa<arith::AddFOp, arith::SubFOp, arith::SelectOp, complex::CreateOp, tensor::FromElementsOp,
          tensor::ConcatOp, tensor::InsertOp, tensor::InsertSliceOp>(op))
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return !isDifferentiable(operand.getType()) || isZero(operand);
    });
  return false;
}

bool ad::isKnownZero(Value value) {
  int budget = 256;
  return isZeroWithin(value, budget);
}
