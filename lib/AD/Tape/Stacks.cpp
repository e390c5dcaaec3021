#include "AD/Tape/Stacks.h"

#include "AD/Builders/Rows.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

static Value createRows(ImplicitLocOpBuilder &builder, OpFoldResult capacity, Sizes sizes,
                        Type element) {
  sizes.insert(sizes.begin(), capacity);
  return createEmpty(builder, getTensorType(sizes, element), sizes);
}

static Value takeRows(ImplicitLocOpBuilder &builder, Value rows, Value count, Sizes sizes) {
  if (llvm::any_of(sizes, isZeroInteger))
    return rows;
  sizes.insert(sizes.begin(), count);
  return tensor::ExtractSliceOp::create(builder, rows, Sizes(sizes.size(), builder.getIndexAttr(0)),
                                        sizes, Sizes(sizes.size(), builder.getIndexAttr(1)));
}

/// A copy of the first `count` rows, with room for more.
static Value growRows(ImplicitLocOpBuilder &builder, Value rows, Value count, OpFoldResult capacity,
                      Sizes sizes) {
  Value grown =
      createRows(builder, Index(builder, capacity).getValue(), sizes, getElementTypeOrSelf(rows));
  if (llvm::any_of(sizes, isZeroInteger))
    return grown;
  Value used = takeRows(builder, rows, count, sizes);
  sizes.insert(sizes.begin(), count);
  Sizes offsets(sizes.size(), builder.getIndexAttr(0)),
      strides(sizes.size(), builder.getIndexAttr(1));
  return tensor::InsertSliceOp::create(builder, used, grown, offsets, sizes, strides);
}

Index ad::countElements(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes) {
  Index product(builder, 1);
  for (OpFoldResult size : sizes)
    product = product * size;
  return product;
}

LogicalResult ad::verifyStackable(ValueRange residuals) {
  for (Value residual : residuals) {
    Type type = residual.getType();
    if (auto vector = dyn_cast<VectorType>(type);
        isa<RankedTensorType>(type) || (vector && !vector.isScalable()))
      type = getElementTypeOrSelf(type);
    if (!type.isIntOrIndexOrFloat() && !isa<ComplexType>(type))
      return emitError(residual.getLoc())
             << "reverse mode needs this value from every step, but no tensor can hold its type "
             << residual.getType();
  }
  return success();
}

FlatStack FlatStack::create(ImplicitLocOpBuilder &builder, Type element) {
  // The capacity comes from a loop, so that it never folds. `--canonicalize` would otherwise make
  // it the static size of the loops that carry the stack, although they change it.
  auto test = [&](OpBuilder &, Location, ValueRange size) {
    Value isSmall = arith::CmpIOp::create(builder, arith::CmpIPredicate::ult, size[0],
                                          Index(builder, kFirstCapacity).getValue());
    scf::ConditionOp::create(builder, isSmall, size);
  };
  auto grow = [&](OpBuilder &, Location, ValueRange size) {
    scf::YieldOp::create(builder, (Index(builder, size[0]) + kFirstCapacity).getValue());
  };
  Value zero = Index(builder, 0).getValue();
  Value capacity = scf::WhileOp::create(builder, zero.getType(), zero, test, grow).getResult(0);
  return {createRows(builder, capacity, {}, element), zero};
}

void FlatStack::push(ImplicitLocOpBuilder &builder, Value value) {
  value = vectorToTensor(builder, value);
  Index length = countElements(builder, getSizes(builder, value));
  Index end = Index(builder, count) + length;
  Value capacity = tensor::DimOp::create(builder, elements, 0);
  Value isFull =
      arith::CmpIOp::create(builder, arith::CmpIPredicate::ugt, end.getValue(), capacity);
  elements = scf::IfOp::create(
                 builder, isFull,
                 [&](OpBuilder &, Location) {
                   scf::YieldOp::create(builder, growRows(builder, elements, count, end * 2, {}));
                 },
                 [&](OpBuilder &, Location) { scf::YieldOp::create(builder, elements); })
                 .getResult(0);
  elements = write(builder, elements, count, value);
  count = end.getValue();
}

Value FlatStack::write(ImplicitLocOpBuilder &builder, Value elements, Value offset, Value value) {
  value = vectorToTensor(builder, value);
  if (!isa<RankedTensorType>(value.getType()))
    return tensor::InsertOp::create(builder, value, elements, offset);
  Sizes length{countElements(builder, getSizes(builder, value))};
  if (isZeroInteger(length[0]))
    return elements;
  Value flat =
      createReshape(builder, value, getTensorType(length, getElementTypeOrSelf(value)), length);
  return tensor::InsertSliceOp::create(builder, flat, elements, Sizes{offset}, length,
                                       Sizes{builder.getIndexAttr(1)});
}

Value FlatStack::read(ImplicitLocOpBuilder &builder, Value elements, Value offset, Type type,
                      ValueRange dynamicSizes) {
  auto shaped = dyn_cast<ShapedType>(type);
  if (!shaped)
    return tensor::ExtractOp::create(builder, elements, offset);
  Sizes sizes = getMixedValues(shaped.getShape(), dynamicSizes, builder);
  Sizes length{countElements(builder, sizes)};
  if (isZeroInteger(length[0]))
    return createEmpty(builder, type, sizes);
  Value flat = tensor::ExtractSliceOp::create(builder, elements, Sizes{offset}, length,
                                              Sizes{builder.getIndexAttr(1)});
  auto tensor = RankedTensorType::get(shaped.getShape(), shaped.getElementType());
  return tensorToVector(builder, createReshape(builder, flat, tensor, sizes), type);
}

LoopTape::LoopTape(Operation *loop, ArrayRef<Value> saved) {
  OpBuilder builder(loop);
  for (Value value : saved) {
    Sizes sizes = getRowSizes(builder, value);
    bool isRagged = llvm::any_of(sizes, [&](OpFoldResult size) {
      auto dynamic = dyn_cast<Value>(size);
      return dynamic && loop->isAncestor(dynamic.getParentRegion()->getParentOp());
    });
    entries.push_back({value, value.getType(), sizes, isRagged});
  }
}

bool LoopTape::isRagged() const {
  return llvm::any_of(entries, [](const Entry &entry) { return entry.isRagged; });
}

// A ragged entry carries its flat stack and count, then rows for its offset and each dynamic size.

static int64_t countIndexRows(Type type) { return 1 + cast<ShapedType>(type).getNumDynamicDims(); }

static Value takeFirst(ValueRange &values) {
  Value first = values.front();
  values = values.drop_front();
  return first;
}

SmallVector<Value> LoopTape::create(ImplicitLocOpBuilder &builder, OpFoldResult capacity) const {
  SmallVector<Value> carries;
  for (const Entry &entry : entries) {
    Type element = getElementTypeOrSelf(entry.type);
    if (!entry.isRagged) {
      carries.push_back(createRows(builder, capacity, entry.sizes, element));
      continue;
    }
    FlatStack stack = FlatStack::create(builder, element);
    carries.append({stack.elements, stack.count});
    for (int64_t row = 0; row < countIndexRows(entry.type); ++row)
      carries.push_back(createRows(builder, capacity, {}, builder.getIndexType()));
  }
  return carries;
}

SmallVector<Value> LoopTape::grow(ImplicitLocOpBuilder &builder, ValueRange carries, Value count,
                                  OpFoldResult capacity) const {
  SmallVector<Value> grown;
  for (const Entry &entry : entries) {
    if (!entry.isRagged) {
      grown.push_back(growRows(builder, takeFirst(carries), count, capacity, entry.sizes));
      continue;
    }
    grown.append({takeFirst(carries), takeFirst(carries)});
    for (int64_t row = 0; row < countIndexRows(entry.type); ++row)
      grown.push_back(growRows(builder, takeFirst(carries), count, capacity, {}));
  }
  return grown;
}

SmallVector<Value> LoopTape::trim(ImplicitLocOpBuilder &builder, ValueRange carries,
                                  Value count) const {
  SmallVector<Value> trimmed;
  for (const Entry &entry : entries) {
    if (!entry.isRagged) {
      trimmed.push_back(takeRows(builder, takeFirst(carries), count, entry.sizes));
      continue;
    }
    FlatStack stack{takeFirst(carries), takeFirst(carries)};
    trimmed.append({takeRows(builder, stack.elements, stack.count, {}), stack.count});
    for (int64_t row = 0; row < countIndexRows(entry.type); ++row)
      trimmed.push_back(takeRows(builder, takeFirst(carries), count, {}));
  }
  return trimmed;
}

SmallVector<Value> LoopTape::write(ImplicitLocOpBuilder &builder, ValueRange carries,
                                   Value step) const {
  SmallVector<Value> written;
  for (const Entry &entry : entries) {
    if (!entry.isRagged) {
      written.push_back(writeRow(builder, takeFirst(carries), step, entry.value));
      continue;
    }
    FlatStack stack{takeFirst(carries), takeFirst(carries)};
    SmallVector<Value> indices{stack.count};
    llvm::append_range(indices, getDynamicSizes(builder, entry.type, entry.sizes));
    stack.push(builder, entry.value);
    written.append({stack.elements, stack.count});
    for (Value index : indices)
      written.push_back(writeRow(builder, takeFirst(carries), step, index));
  }
  return written;
}

SmallVector<Value> LoopTape::read(ImplicitLocOpBuilder &builder, ValueRange carries,
                                  Value step) const {
  SmallVector<Value> values;
  for (const Entry &entry : entries) {
    if (!entry.isRagged) {
      values.push_back(readRow(builder, takeFirst(carries), step, entry.type));
      continue;
    }
    FlatStack stack{takeFirst(carries), takeFirst(carries)};
    SmallVector<Value> indices;
    for (int64_t row = 0; row < countIndexRows(entry.type); ++row)
      indices.push_back(readRow(builder, takeFirst(carries), step, builder.getIndexType()));
    values.push_back(FlatStack::read(builder, stack.elements, indices.front(), entry.type,
                                     ValueRange(indices).drop_front()));
  }
  return values;
}
