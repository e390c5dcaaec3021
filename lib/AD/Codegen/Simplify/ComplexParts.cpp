#include "Simplify/ComplexParts.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

/// A stand-in is a cast with this attribute. Its operands are the parts, and then any pairs.
constexpr StringLiteral standInAttrName = "ad_kernel.parts";

Value createStandIn(ImplicitLocOpBuilder &builder, Type complex, ValueRange operands) {
  auto cast = UnrealizedConversionCastOp::create(builder, complex, operands);
  cast->setAttr(standInAttrName, builder.getUnitAttr());
  return cast.getResult(0);
}

/// Where one part lies in a tensor of pairs.
struct PartSlice {
  PartSlice(Builder &builder, Sizes partSizes, int64_t part)
      : offsets(partSizes.size(), builder.getIndexAttr(0)), sizes(std::move(partSizes)),
        strides(sizes.size() + 1, builder.getIndexAttr(1)) {
    offsets.push_back(builder.getIndexAttr(part));
    sizes.push_back(builder.getIndexAttr(1));
  }

  Sizes offsets, sizes, strides;
};

/// The sizes of `tensor`, as constants only where its type has them, which a slice demands.
Sizes getSizesAsTyped(ImplicitLocOpBuilder &builder, Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  return getMixedValues(type.getShape(), getDynamicSizes(builder, type, getSizes(builder, tensor)),
                        builder);
}

} // namespace

bool isSplittable(Type type) {
  auto complex = dyn_cast<ComplexType>(getElementTypeOrSelf(type));
  return complex && isa<FloatType>(complex.getElementType()) &&
         isa<ComplexType, RankedTensorType>(type);
}

Type getPartType(Type complex) {
  Type part = cast<ComplexType>(getElementTypeOrSelf(complex)).getElementType();
  auto tensor = dyn_cast<RankedTensorType>(complex);
  return tensor ? tensor.clone(part) : part;
}

RankedTensorType getPairsType(Type complex) {
  auto part = cast<RankedTensorType>(getPartType(complex));
  return RankedTensorType::Builder(part).insertDim(2, part.getRank());
}

Value standIn(ImplicitLocOpBuilder &builder, Type complex, Parts parts) {
  return createStandIn(builder, complex, parts);
}

Value standInForPairs(ImplicitLocOpBuilder &builder, Type complex, Value pairs) {
  Sizes sizes = getSizesAsTyped(builder, pairs);
  sizes.pop_back();
  auto extract = [&](int64_t part) -> Value {
    PartSlice slice(builder, sizes, part);
    return tensor::ExtractSliceOp::create(builder, cast<RankedTensorType>(getPartType(complex)),
                                          pairs, slice.offsets, slice.sizes, slice.strides);
  };
  return createStandIn(builder, complex, {extract(0), extract(1), pairs});
}

bool isStandIn(Operation *op) { return op && op->hasAttr(standInAttrName); }

void resolveStandIns(Operation *root) {
  root->walk([](UnrealizedConversionCastOp cast) {
    if (!isStandIn(cast))
      return;
    if (cast.use_empty())
      return cast.erase();
    ImplicitLocOpBuilder builder(cast.getLoc(), cast);
    Type type = cast.getType(0);
    auto join = [&](ValueRange parts) -> SmallVector<Value> {
      return {complex::CreateOp::create(builder, getElementTypeOrSelf(type), parts[0], parts[1])};
    };
    replaceOp(cast, mapElements(builder, cast.getOperands().take_front(2), type, join));
  });
}

Parts getParts(Value complex) {
  if (Operation *cast = complex.getDefiningOp(); isStandIn(cast))
    return {cast->getOperand(0), cast->getOperand(1)};
  // An op that could not be split has made it.
  ImplicitLocOpBuilder builder(complex.getLoc(), complex.getContext());
  builder.setInsertionPointAfterValue(complex);
  Type type = getPartType(complex.getType());
  SmallVector<Value> parts =
      mapElements(builder, complex, {type, type}, [&](ValueRange z) -> SmallVector<Value> {
        return {complex::ReOp::create(builder, z[0]), complex::ImOp::create(builder, z[0])};
      });
  return {parts[0], parts[1]};
}

Value findPairs(Value complex) {
  Operation *cast = complex.getDefiningOp();
  return isStandIn(cast) && cast->getNumOperands() == 3 ? cast->getOperand(2) : Value();
}

Value getPairs(ImplicitLocOpBuilder &builder, Value complex) {
  if (Value pairs = findPairs(complex))
    return pairs;
  Parts parts = getParts(complex);
  Sizes sizes = getSizesAsTyped(builder, parts[0]), whole = sizes;
  whole.push_back(builder.getIndexAttr(2));
  Value pairs = createEmpty(builder, getPairsType(complex.getType()), whole);
  for (auto [position, part] : llvm::enumerate(parts)) {
    if (part.getDefiningOp<tensor::EmptyOp>())
      continue;
    PartSlice slice(builder, sizes, int64_t(position));
    pairs = tensor::InsertSliceOp::create(builder, part, pairs, slice.offsets, slice.sizes,
                                          slice.strides);
  }
  return pairs;
}

} // namespace mlir::ad::codegen
