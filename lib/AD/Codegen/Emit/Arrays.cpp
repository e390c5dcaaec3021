#include "Emit/Arrays.h"

#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

namespace mlir::ad::codegen {

Value wholeBufferOf(Value array) {
  while (isa_and_present<memref::CastOp, memref::CollapseShapeOp, memref::ExpandShapeOp,
                         memref::ReshapeOp>(array.getDefiningOp())) {
    Value source = array.getDefiningOp()->getOperand(0);
    if (!cast<MemRefType>(source.getType()).getLayout().isIdentity())
      break;
    array = source;
  }
  return array;
}

Value Arrays::cast(Value value, Type type) {
  return value.getType() == type ? value
                                 : code.make<UnrealizedConversionCastOp>(type, value).getResult(0);
}

void Arrays::define(Value array, Value pointer, const Shape &shape) {
  known[array] = {pointer, shape, code.make<UnrealizedConversionCastOp>(array.getType(), pointer)};
}

Value Arrays::pointerOf(Value array) {
  array = wholeBufferOf(array);
  if (auto *found = known.find(array); found != known.end())
    return found->second.pointer;
  return MemRefDescriptor(descriptorOf(array)).alignedPtr(code, code.getLoc());
}

Value Arrays::baseOf(Value array) {
  return MemRefDescriptor(descriptorOf(array)).allocatedPtr(code, code.getLoc());
}

Shape Arrays::shapeOf(Value array) {
  if (auto *found = known.find(array); found != known.end())
    return found->second.shape;
  Shape shape;
  for (auto [dim, size] : llvm::enumerate(llvm::cast<MemRefType>(array.getType()).getShape()))
    shape.push_back(ShapedType::isDynamic(size) ? Size(code.make<memref::DimOp>(array, dim))
                                                : Size(size));
  return shape;
}

Size Arrays::bytesOf(Value array) {
  return product(shapeOf(array)) * elementBytes(getElementTypeOrSelf(array));
}

void Arrays::finish() {
  for (auto &[array, entry] : known) {
    if (array.use_empty()) {
      entry.placeholder.erase();
      continue;
    }
    code.setInsertionPoint(entry.placeholder);
    Location loc = entry.placeholder.getLoc();
    auto descriptor = MemRefDescriptor::poison(code, loc, converter.convertType(array.getType()));
    descriptor.setAllocatedPtr(code, loc, entry.pointer);
    descriptor.setAlignedPtr(code, loc, entry.pointer);
    descriptor.setOffset(code, loc, code.integer(0));
    for (auto [dim, size, stride] : llvm::enumerate(entry.shape, rowMajorStrides(entry.shape))) {
      descriptor.setSize(code, loc, dim, code.integer(size));
      descriptor.setStride(code, loc, dim, code.integer(stride));
    }
    entry.placeholder->setOperand(0, descriptor);
    Value(array).replaceAllUsesWith(entry.placeholder.getResult(0));
  }
}

namespace {

/// A vector is stored flat, so that no row is padded.
Type flatStorageType(Type type) {
  auto vector = dyn_cast<VectorType>(type);
  Type element = storageType(vector ? vector.getElementType() : type);
  return vector ? VectorType::get(vector.getNumElements(), element) : element;
}

} // namespace

Value Arrays::loadScalar(Type type, Value pointer) {
  if (isa<ComplexType>(type))
    return cast(code.make<LLVM::LoadOp>(converter.convertType(type), pointer), type);
  Value value = code.load(flatStorageType(type), pointer);
  Type element = getElementTypeOrSelf(type);
  if (element.isInteger(1))
    value = code.make<arith::CmpIOp>(Code::Predicate::ne, value, code.integer(value.getType(), 0));
  if (element.isIndex())
    value = code.make<arith::IndexCastOp>(shapedLike(value.getType(), element), value);
  return value.getType() == type
             ? value
             : code.make<vector::ShapeCastOp>(llvm::cast<VectorType>(type), value);
}

void Arrays::storeScalar(Value value, Value pointer) {
  Type type = value.getType(), element = getElementTypeOrSelf(type), stored = flatStorageType(type);
  if (isa<ComplexType>(type)) {
    code.make<LLVM::StoreOp>(cast(value, converter.convertType(type)), pointer);
    return;
  }
  if (Type flat = shapedLike(stored, element); flat != type)
    value = code.make<vector::ShapeCastOp>(llvm::cast<VectorType>(flat), value);
  if (element.isInteger(1))
    value = code.make<arith::ExtUIOp>(stored, value);
  if (element.isIndex())
    value = code.make<arith::IndexCastOp>(stored, value);
  code.store(value, pointer);
}

} // namespace mlir::ad::codegen
