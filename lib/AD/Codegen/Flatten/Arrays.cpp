// Private arrays, and loops over their elements.

#include "Flatten/Flattener.h"
#include "Flatten/Ownership.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/Iterators.h"

namespace mlir::ad::codegen {
namespace {

/// Loops are unrolled up to this many ops, as a product of two 4x4 matrices has. An array that only
/// unrolled loops touch lives in registers.
constexpr int64_t mostUnrolledOps = 128;

bool isPrivate(Value array) { return !isa<BlockArgument>(array); }

} // namespace

Size Elements::offsetOf(ArrayRef<Size> position) const {
  Size total = offset;
  for (auto [index, stride] : llvm::zip(position, strides))
    total += index * stride;
  return total;
}

bool Elements::isContiguous() const {
  return llvm::all_of(llvm::zip(sizes, strides, rowMajorStrides(sizes)), [](auto dimension) {
    auto &[size, stride, dense] = dimension;
    return size == 1 || stride == dense;
  });
}

Value Flattener::createArray(RankedTensorType type) {
  int64_t fixed = 1;
  for (int64_t size : type.getShape())
    fixed *= ShapedType::isDynamic(size) ? 1 : size;
  if (type.hasStaticShape())
    return memref::AllocaOp::create(b, MemRefType::get(fixed, type.getElementType()));
  return kernel::StackOp::create(b, flatTypeOf(type), std::max<int64_t>(fixed, 1));
}

Elements Flattener::denseElements(Value array, const Shape &sizes) {
  return {getElementTypeOrSelf(array), sizes, array, nullptr, rowMajorStrides(sizes), 0, true};
}

Elements Flattener::layOut(Value array, const Shape &sizes) {
  if (auto stack = array.getDefiningOp<kernel::StackOp>()) {
    Value width = emit(int64_t(stack.getWidth()));
    Value rows = b.createOrFold<arith::CeilDivUIOp>(emit(product(sizes)), width);
    // The product of absurd sizes may wrap around.
    for (const Size &size : sizes)
      if (!size.isStatic() && size != product(sizes))
        rows = arith::MaxUIOp::create(b, rows, b.createOrFold<arith::DivUIOp>(emit(size), width));
    kernel::ReserveOp::create(b, rows);
  }
  return denseElements(array, sizes);
}

Elements Flattener::allocate(Type element, const Shape &sizes) {
  auto shape = llvm::map_to_vector(sizes, [](const Size &size) {
    // A check fails before a negative size is used.
    return size.isStatic() ? std::max<int64_t>(*size.constant(), 0) : ShapedType::kDynamic;
  });
  return layOut(createArray(RankedTensorType::get(shape, element)), sizes);
}

Value Flattener::read(const Elements &from, ArrayRef<Size> position) {
  if (!from.array)
    return from.filler ? from.filler : arith::ConstantOp::create(b, b.getZeroAttr(from.type));
  Size offset = from.offsetOf(position);
  if (!offset.isStatic() || !llvm::isInt<32>(*offset.constant()) || !isPrivate(from.array))
    return memref::LoadOp::create(b, from.array, emit(offset));
  Value &known = held[from.array][*offset.constant()];
  return known ? known : known = memref::LoadOp::create(b, from.array, emit(offset));
}

void Flattener::write(Value value, const Elements &to, ArrayRef<Size> position) {
  Size offset = to.offsetOf(position);
  memref::StoreOp::create(b, value, to.array, emit(offset));
  if (offset.isStatic() && llvm::isInt<32>(*offset.constant()))
    held[to.array][*offset.constant()] = value;
  else
    held.erase(to.array);
}

void Flattener::copy(const Elements &from, const Elements &to) {
  if (from.array || from.filler)
    forEach(to.sizes, 2,
            [&](ArrayRef<Size> position) { write(read(from, position), to, position); });
}

Elements Flattener::duplicate(const Elements &from) {
  Elements to = allocate(from.type, from.sizes);
  if (from.array && !isPrivate(from.array) && !from.offset.isStatic() && from.isContiguous() &&
      product(from.sizes).constant().value_or(0) > 1 && to.array.getDefiningOp<memref::AllocaOp>())
    kernel::LoadRowOp::create(b, to.array, from.array, emit(from.offset));
  else
    copy(from, to);
  return to;
}

Elements Flattener::own(OpOperand &operand, bool keepsValues) {
  Elements elements = elementsOf(operand.get());
  if (!keepsValues)
    return allocate(elements.type, elements.sizes);
  return elements.isOwned && isLastUse(operand) ? elements : duplicate(elements);
}

Flattener::Values Flattener::repeat(ArrayRef<Size> sizes, int64_t ops, ValueRange carried,
                                    Step step) {
  Shape position;
  auto emitFrom = [&](auto &self, Values state) -> Values {
    ArrayRef<Size> rest = sizes.drop_front(position.size());
    if (rest.empty())
      return step(position, state);
    auto emitStepAt = [&](const Size &counter, ValueRange before) {
      position.push_back(counter);
      Values after = self(self, before);
      position.pop_back();
      return after;
    };
    std::optional<int64_t> steps = product(rest).constant();
    if (rest[0].isStatic() && (rest[0] == 1 || (steps && *steps * ops <= mostUnrolledOps))) {
      for (int64_t counter = 0; steps != 0 && counter < *rest[0].constant(); ++counter)
        state = emitStepAt(counter, state);
      return state;
    }
    auto inner = scf::ForOp::create(b, emit(0), emit(rest[0]), emit(1), state,
                                    [](OpBuilder &, Location, Value, ValueRange) {});
    enter(inner.getBody());
    scf::YieldOp::create(b, emitStepAt(Size(inner.getInductionVar()), inner.getRegionIterArgs()));
    leave(inner);
    return inner.getResults();
  };
  return emitFrom(emitFrom, carried);
}

void Flattener::forEach(ArrayRef<Size> sizes, int64_t ops,
                        function_ref<void(ArrayRef<Size>)> step) {
  repeat(sizes, ops, {}, [&](ArrayRef<Size> position, ValueRange) {
    step(position);
    return Values();
  });
}

/// Most small tensors are read only in the block that makes them, and so need no array.
void Flattener::eraseUnreadArrays() {
  auto isUnread = [](Value array) {
    return isPrivate(array) &&
           llvm::all_of(array.getUsers(), llvm::IsaPred<memref::StoreOp, kernel::LoadRowOp>);
  };
  DenseMap<Value, bool> unread;
  body->walk<WalkOrder::PostOrder, ReverseIterator>([&](Operation *op) {
    Value written = isa<memref::StoreOp>(op)     ? op->getOperand(1)
                    : isa<kernel::LoadRowOp>(op) ? op->getOperand(0)
                                                 : nullptr;
    if (written && !unread.contains(written))
      unread[written] = isUnread(written);
    if (written ? unread[written]
                : isOpTriviallyDead(op) || (isa<kernel::StackOp>(op) && op->use_empty()))
      op->erase();
  });
}

} // namespace mlir::ad::codegen
