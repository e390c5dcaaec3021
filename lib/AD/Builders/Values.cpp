#include "AD/Builders/Values.h"

#include "AD/Builders/Sizes.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Types.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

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
  if (auto foreign = dyn_cast<DifferentiableType>(type))
    return foreign.createZero(builder);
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
  if (auto foreign = dyn_cast<DifferentiableType>(lhs.getType()))
    return foreign.createSum(builder, lhs, rhs);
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
  if (llvm::any_of(operands.getTypes(), llvm::IsaPred<DifferentiableType>)) {
    SmallVector<Value> results = mapElements(
        builder, llvm::map_to_vector(operands, [&](Value v) { return toStorage(builder, v); }),
        llvm::map_to_vector(resultTypes, getStorageType), body);
    for (auto [result, type] : llvm::zip_equal(results, resultTypes))
      result = fromStorage(builder, result, type);
    return results;
  }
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

Type ad::getStorageType(Type type) {
  auto foreign = dyn_cast<DifferentiableType>(type);
  return foreign ? foreign.getStorageType() : type;
}

Value ad::toStorage(ImplicitLocOpBuilder &builder, Value value) {
  auto foreign = dyn_cast<DifferentiableType>(value.getType());
  return foreign ? foreign.toStorage(builder, value) : value;
}

Value ad::fromStorage(ImplicitLocOpBuilder &builder, Value stored, Type type) {
  auto foreign = dyn_cast<DifferentiableType>(type);
  return foreign ? foreign.fromStorage(builder, stored) : stored;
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
  if (auto complex = dyn_cast<ComplexType>(element)) {
    Value re =
        convertElements(builder, complex::ReOp::create(builder, value), complex.getElementType());
    Value im =
        convertElements(builder, complex::ImOp::create(builder, value), complex.getElementType());
    return complex::CreateOp::create(builder, complex, re, im);
  }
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
