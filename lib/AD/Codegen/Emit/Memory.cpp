#include "Emit/Memory.h"

#include "Emit/Offsets.h"

#include "mlir/Dialect/Bufferization/Transforms/BufferViewFlowAnalysis.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

namespace mlir::ad::codegen {
namespace {

/// More than any machine has, and small enough that sums of such sizes do not overflow.
constexpr double impossibleBytes = 0x1p46;

/// Numbers ops in program order, so that an op's interval holds those of its regions.
class Timeline {
public:
  explicit Timeline(Operation *root) {
    int64_t now = 0;
    root->walk([&](Operation *op, const WalkStage &stage) {
      if (stage.isBeforeAllRegions())
        intervals[op].first = ++now;
      intervals[op].second = now;
    });
  }

  void include(Lifetime &lifetime, Operation *op) const {
    lifetime.first = std::min(lifetime.first, intervals.at(op).first);
    lifetime.last = std::max(lifetime.last, intervals.at(op).second);
  }

private:
  DenseMap<Operation *, std::pair<int64_t, int64_t>> intervals;
};

/// The op that a use by `user` lasts as long as: the outermost one that `alloc` is not in.
Operation *extentOfUse(Operation *user, Operation *alloc) {
  while (!user->getParentOp()->isAncestor(alloc))
    user = user->getParentOp();
  return user;
}

/// The size of `shape` in bytes, or an impossible one where that overflows.
Size safeBytes(Code &code, const Shape &shape, Type element) {
  double known = double(elementBytes(element));
  for (const Size &size : shape)
    known *= double(size.constant().value_or(1));
  Size bytes = product(shape) * elementBytes(element);
  if (llvm::all_of(shape, [](const Size &size) { return size.isStatic(); }))
    return known < impossibleBytes ? bytes : int64_t(impossibleBytes);
  // The same product in floats cannot wrap around.
  Type real = code.getF64Type();
  Value estimate = code.real(real, known);
  for (const Size &size : shape)
    if (!size.isStatic())
      estimate =
          code.make<arith::MulFOp>(estimate, code.make<arith::UIToFPOp>(real, code.integer(size)));
  Value fits = code.make<arith::CmpFOp>(arith::CmpFPredicate::OLT, estimate,
                                        code.real(real, impossibleBytes));
  return Size(code.make<arith::SelectOp>(fits, code.integer(bytes),
                                         code.integer(int64_t(impossibleBytes))));
}

} // namespace

Value arrayAt(Code &code, Value arrays, int64_t position) {
  return code.atByte(arrays, position * int64_t(sizeof(AdArray)));
}

Value resultMemory(Code &code, Value results, unsigned position, bool isStatic, const Size &bytes) {
  Value array = arrayAt(code, results, position);
  if (isStatic)
    return code.load(code.pointerType(), array);
  Value data =
      code.callBack(offsetof(AdContext, allocateResult),
                    {code.integer(int64_t(position)), code.integer(bytes)}, code.pointerType());
  code.checkStatus();
  code.store(data, array);
  return data;
}

MemoryPlan::MemoryPlan(func::FuncOp function, bool isEntry) {
  Block &body = function.front();
  // A buffer that an entry point returns is the caller's memory from the start, which spares a
  // copy.
  for (OpOperand &result : body.getTerminator()->getOpOperands()) {
    auto alloc = wholeBufferOf(result.get()).getDefiningOp<memref::AllocOp>();
    if (isEntry && alloc && alloc->getBlock() == &body && !allocations.contains(alloc)) {
      allocations[alloc].result = result.getOperandNumber();
      inPlace.insert(result.getOperandNumber());
    }
  }
  // Any other lives from its allocation to the last use of anything that may alias it.
  Timeline timeline(function);
  BufferViewFlowAnalysis flow(function);
  SmallVector<Lifetime> lifetimes;
  SmallVector<Operation *> owners;
  function.walk([&](memref::AllocOp alloc) {
    auto [entry, isNew] = allocations.try_emplace(alloc);
    if (!isNew)
      return;
    Allocation &allocation = entry->second;
    Lifetime lifetime{INT64_MAX, 0, 0};
    Operation *last = body.findAncestorOpInBlock(*alloc);
    auto include = [&](Operation *op) {
      timeline.include(lifetime, op);
      if (Operation *top = body.findAncestorOpInBlock(*op); last->isBeforeInBlock(top))
        last = top;
    };
    include(alloc);
    for (Value alias : flow.resolve(alloc)) {
      if (!isa<BaseMemRefType>(alias.getType()))
        continue;
      for (Operation *user : alias.getUsers())
        include(extentOfUse(user, alloc));
      // A loop that carries the buffer into its next step keeps it alive throughout, and may still
      // hold the last step's instance when this step makes its own.
      Operation *loop = isa<BlockArgument>(alias) ? alias.getParentBlock()->getParentOp() : nullptr;
      if (loop && loop->isAncestor(alloc))
        include(loop);
      if (loop && alias.getParentRegion()->isAncestor(alloc->getParentRegion()))
        allocation.holders.push_back(alias);
    }
    // The set's order depends on addresses, and the code must not.
    llvm::sort(allocation.holders, [](Value a, Value b) {
      return a.getParentRegion() != b.getParentRegion()
                 ? a.getParentRegion()->isAncestor(b.getParentRegion())
                 : cast<BlockArgument>(a).getArgNumber() < cast<BlockArgument>(b).getArgNumber();
    });
    MemRefType type = alloc.getType();
    // One more than can be held, so that one is always free.
    int64_t copies = allocation.holders.size() + 1;
    double bytes = double(elementBytes(type.getElementType()));
    for (int64_t size : type.getShape())
      bytes *= double(size);
    // Other functions may be running more than once, so they cannot have fixed places.
    if (isEntry && type.hasStaticShape() && bytes < impossibleBytes) {
      lifetime.bytes = int64_t(bytes);
      lifetimes.append(copies, lifetime);
      owners.append(copies, alloc);
    } else {
      allocation.firstBuffer = std::exchange(bufferCount, bufferCount + copies);
      allocation.releasedBefore = last->getNextNode();
    }
  });
  workspaceBytes = assignOffsets(lifetimes);
  for (auto [owner, lifetime] : llvm::zip(owners, lifetimes))
    allocations[owner].offsets.push_back(lifetime.offset);
}

void MemoryPlan::emitPrologue(Code &code, Value resultArrays) {
  results = resultArrays;
  if (workspaceBytes > 0)
    workspace = code.reserve(code.contextField(offsetof(AdContext, workspace)), workspaceBytes);
  if (bufferCount == 0)
    return;
  int64_t bytes = bufferCount * int64_t(sizeof(AdBuffer));
  buffers = code.allocateWords(bytes / 8);
  code.make<LLVM::MemsetOp>(buffers, code.integer(code.getI8Type(), 0), code.integer(bytes), false);
}

Value MemoryPlan::bufferAt(Code &code, int64_t number) {
  return code.atByte(buffers, number * int64_t(sizeof(AdBuffer)));
}

void MemoryPlan::emitAllocation(Code &code, Arrays &arrays, memref::AllocOp alloc) {
  const Allocation &allocation = allocations.at(alloc);
  Shape shape =
      shapeWith(alloc.getType(), llvm::map_to_vector(alloc.getDynamicSizes(),
                                                     [](Value size) { return Size(size); }));
  Size bytes = safeBytes(code, shape, alloc.getType().getElementType());
  if (allocation.result) {
    Type returned = alloc->getBlock()->getTerminator()->getOperand(*allocation.result).getType();
    bool isStatic = cast<ShapedType>(returned).hasStaticShape();
    return arrays.define(alloc, resultMemory(code, results, *allocation.result, isStatic, bytes),
                         shape);
  }
  bool isInWorkspace = !allocation.offsets.empty();
  auto copyAt = [&](int64_t copy) {
    return isInWorkspace ? code.atByte(workspace, allocation.offsets[copy])
                         : bufferAt(code, allocation.firstBuffer + copy);
  };
  // At run time, take the first copy that no loop holds.
  auto held =
      llvm::map_to_vector(allocation.holders, [&](Value holder) { return arrays.baseOf(holder); });
  Value chosen = copyAt(held.size());
  for (int64_t copy : llvm::reverse(llvm::seq<int64_t>(held.size()))) {
    Value candidate = copyAt(copy), isFree;
    Value data = isInWorkspace ? candidate : code.load(code.pointerType(), candidate);
    for (Value base : held)
      isFree = code.both(isFree, code.make<LLVM::ICmpOp>(LLVM::ICmpPredicate::ne, data, base));
    chosen = code.make<arith::SelectOp>(isFree, candidate, chosen);
  }
  // One more byte, so that an empty array too has an address of its own.
  arrays.define(alloc, isInWorkspace ? chosen : code.reserve(chosen, bytes + 1), shape);

  if (!allocation.releasedBefore)
    return;
  OpBuilder::InsertionGuard guard(code);
  code.setInsertionPoint(allocation.releasedBefore);
  for (int64_t copy : llvm::seq<int64_t>(held.size() + 1))
    code.callBack(offsetof(AdContext, release), copyAt(copy));
}

} // namespace mlir::ad::codegen
