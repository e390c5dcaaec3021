// Private arrays, and the operands that lanes share.

#include "Emit/Group.h"

#include "Emit/Offsets.h"
#include "Emit/Rows.h"

namespace mlir::ad::codegen {
namespace {

/// A row up to this long is transposed where it is used, and so can stay in registers.
constexpr int64_t longestInlineRow = 16;
/// An array that is longer would be spilled in any case.
constexpr int64_t mostPromotedElements = 256;

Type storedType(Value array) { return storageType(getElementTypeOrSelf(array)); }
int64_t lengthOf(Value array) { return cast<MemRefType>(array.getType()).getNumElements(); }

bool fitsRegisters(memref::AllocaOp array) {
  return lengthOf(array) <= mostPromotedElements &&
         llvm::all_of(array->getUsers(), [&](Operation *user) {
           if (isa<kernel::LoadRowOp, kernel::StoreRowOp>(user))
             return lengthOf(array) <= longestInlineRow;
           return getConstantIntValue(user->getOperands().back()).has_value();
         });
}

} // namespace

PrivateMemory::PrivateMemory(kernel::ForallOp forall) {
  auto bytesOf = [&](Value array, int64_t elements) {
    return elements * int64_t(*forall.getLanes()) * elementBytes(storedType(array));
  };
  DenseMap<Operation *, int64_t> ends;
  forall.getBody().walk([&](Operation *op) { ends.try_emplace(op, ends.size()); });
  SmallVector<Value> arrays;
  SmallVector<Lifetime> lifetimes;
  forall.getBody().walk([&](Operation *op) {
    if (auto stack = dyn_cast<kernel::StackOp>(op)) {
      offsets[stack] = bytesPerRow;
      bytesPerRow += bytesOf(stack, int64_t(stack.getWidth()));
    }
    auto array = dyn_cast<memref::AllocaOp>(op);
    if (!array || fitsRegisters(array))
      return;
    Lifetime lifetime{ends[op], ends[op], bytesOf(array, lengthOf(array))};
    for (Operation *user : op->getUsers())
      lifetime.last = std::max(lifetime.last, ends[op->getBlock()->findAncestorOpInBlock(*user)]);
    arrays.push_back(array);
    lifetimes.push_back(lifetime);
  });
  fixedBytes = arrays.empty() ? 0 : assignOffsets(lifetimes);
  for (auto [array, lifetime] : llvm::zip(arrays, lifetimes))
    offsets[array] = lifetime.offset;
}

void Group::allocate(Value array) {
  owners[array] = mask;
  auto place = context.memory.offsets.find(array);
  if (place == context.memory.offsets.end())
    return values.map(array, allocateVectors(lanes, storedType(array), lengthOf(array)));
  bool isStack = array.getDefiningOp<kernel::StackOp>();
  Size offset =
      isStack ? context.stackRows * place->second + context.memory.fixedBytes : place->second;
  values.map(array, code.atByte(context.scratch, offset));
}

Value Group::privateOffsets(Value index) {
  return code.make<arith::AddIOp>(
      code.make<arith::MulIOp>(get(index), code.integer(typeOf(index), lanes.count)),
      lanes.ramp(code.getI64Type()));
}

void Group::emitLoad(memref::LoadOp op) {
  Value array = op.getMemRef(), index = op.getIndices()[0], pointer = get(array), value;
  Type element = storedType(array);
  std::optional<Ramp> ramp = rampOf(index);
  if (owners.contains(array) && !varying(index))
    value = lanes.load(element, code.at(pointer, element, Size(get(index)) * lanes.count), nullptr);
  else if (owners.contains(array))
    value = lanes.gather(element, pointer, privateOffsets(index), mask);
  else if (!varying(index))
    value = code.load(element, code.at(pointer, element, Size(get(index))));
  else if (ramp && ramp->stride == 1)
    value = lanes.load(element, code.at(pointer, element, Size(ramp->first)), mask);
  else
    value = lanes.gather(element, pointer, get(index), mask);
  if (op.getType().isInteger(1))
    value = code.make<arith::TruncIOp>(typeOf(op), value);
  values.map(op.getResult(), value);
}

void Group::emitStore(memref::StoreOp op) {
  Value array = op.getMemRef(), index = op.getIndices()[0], pointer = get(array);
  Type element = storedType(array);
  Value value = spread(op.getValue());
  if (op.getValue().getType().isInteger(1))
    value = code.make<arith::ExtUIOp>(lanes.of(element), value);
  if (!owners.contains(array)) {
    if (std::optional<Ramp> ramp = rampOf(index); ramp && ramp->stride == 1)
      return lanes.store(value, code.at(pointer, element, Size(ramp->first)), mask);
    return lanes.scatter(value, pointer, spread(index), mask);
  }
  if (varying(index))
    return lanes.scatter(value, pointer, privateOffsets(index), mask);
  // Unlike a masked store, a selection lets LLVM keep the array in registers.
  pointer = code.at(pointer, element, Size(get(index)) * lanes.count);
  if (owners[array] != mask)
    value = whereOn(value, lanes.load(element, pointer, nullptr));
  code.store(value, pointer);
}

void Group::moveRow(Value row, Value array, Value offset, bool loads) {
  RowMover rows{lanes, storedType(row), lengthOf(row)};
  auto moveApart = [&](Value interleaved) {
    // Lanes that are off go where one that is on goes.
    Value offsets = spread(offset);
    if (mask)
      offsets = whereOn(offsets, lanes.broadcast(loads ? greatest(offset)
                                                       : code.make<LLVM::ExtractElementOp>(
                                                             offsets, code.integer(0))));
    rows.moveApart(library, context.target, get(array), offsets, interleaved, loads);
  };
  if (rows.length > longestInlineRow)
    return moveApart(get(row));

  // The call gets a copy of the row, since an array whose address is passed on stays in memory.
  auto moveCopy = [&](ValueRange vectors) {
    Value copy = allocateVectors(lanes, rows.element, rows.length);
    rows.store(vectors, copy);
    moveApart(copy);
    return loads ? rows.load(copy) : Values();
  };
  std::optional<Ramp> ramp = rampOf(offset);
  Value areAdjacent = ramp && ramp->stride == rows.length ? (mask ? allLanes(code, mask) : nullptr)
                                                          : code.integer(code.getI1Type(), 0);
  auto adjacent = [&] { return code.at(get(array), rows.element, Size(ramp->first)); };
  if (loads)
    return rows.store(code.choose(
                          areAdjacent, [&] { return rows.interleave(rows.load(adjacent())); },
                          [&] { return moveCopy({}); }),
                      get(row));
  Values vectors = rows.load(get(row));
  code.when(
      areAdjacent, [&] { rows.store(rows.separate(vectors), adjacent()); },
      [&] { moveCopy(vectors); });
}

} // namespace mlir::ad::codegen
