#include "AD/Tape/Packing.h"

#include "AD/Builders/Rows.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Tape/Stacks.h"

using namespace mlir;
using namespace mlir::ad;

SmallVector<Value> ad::pack(ImplicitLocOpBuilder &b, ValueRange values, ArrayRef<Type> elements) {
  // Each value comes after its dynamic sizes.
  SmallVector<Value> all;
  for (Value value : values) {
    llvm::append_range(all, getDynamicSizes(b, value.getType(), getSizes(b, value)));
    all.push_back(value);
  }
  return llvm::map_to_vector(elements, [&](Type element) {
    SmallVector<Value> own = llvm::filter_to_vector(
        all, [&](Value value) { return getElementTypeOrSelf(value) == element; });
    Index length(b, 0);
    for (Value value : own)
      length = length + countElements(b, getRowSizes(b, value));
    Value flat = createEmpty(b, RankedTensorType::get(ShapedType::kDynamic, element), {length});
    Index offset(b, 0);
    for (Value value : own) {
      flat = FlatStack::write(b, flat, offset.getValue(), value);
      offset = offset + countElements(b, getRowSizes(b, value));
    }
    return flat;
  });
}

SmallVector<Value> ad::unpack(ImplicitLocOpBuilder &b, ValueRange packed, TypeRange types) {
  DenseMap<Type, std::pair<Value, OpFoldResult>> cursors;
  for (Value flat : packed)
    cursors[getElementTypeOrSelf(flat)] = {flat, b.getIndexAttr(0)};
  auto readNext = [&](Type type, ValueRange dynamicSizes) {
    auto &[flat, offset] = cursors[getElementTypeOrSelf(type)];
    Value value = FlatStack::read(b, flat, Index(b, offset).getValue(), type, dynamicSizes);
    auto shaped = dyn_cast<ShapedType>(type);
    offset =
        Index(b, offset) +
        countElements(b, shaped ? getMixedValues(shaped.getShape(), dynamicSizes, b) : Sizes());
    return value;
  };
  return llvm::map_to_vector(types, [&](Type type) {
    SmallVector<Value> sizes;
    if (auto tensor = dyn_cast<RankedTensorType>(type))
      for (int64_t count = tensor.getNumDynamicDims(); count > 0; --count)
        sizes.push_back(readNext(b.getIndexType(), {}));
    return readNext(type, sizes);
  });
}
