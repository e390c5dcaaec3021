#include "AD/Transforms/DeadCode.h"

#include "AD/Analysis/Carries.h"
#include "AD/Analysis/Parallel.h"
#include "AD/IR/ADOps.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether each result of the op is yielded by its regions, and can be dropped on its own.
static bool hasSeparateResults(Operation *op) {
  auto loop = dyn_cast<scf::WhileOp>(op);
  return loop ? isPlainWhile(loop) : isa<scf::ForOp, scf::IfOp>(op);
}

/// How many operands come before the initial values of the carries.
static unsigned countControlOperands(Operation *op) {
  return isa<scf::WhileOp>(op) ? 0 : isa<scf::ForOp>(op) ? 3 : 1;
}

namespace {

class Liveness {
public:
  Liveness(func::FuncOp function, CallGraph &calls) : function(function) {
    function.getBody().walk([&](Operation *op) {
      if (calls.getOwnEffects(op) != Effects::None || isa<SizedOp>(op) ||
          (op->getParentOp() == function && op->hasTrait<OpTrait::IsTerminator>()))
        mark(op);
    });
    while (!pending.empty())
      propagate(pending.pop_back_val());
  }

  bool isLive(Operation *op) const { return ops.contains(op); }
  bool isLive(Value value) const { return values.contains(value); }

private:
  void mark(ValueRange marked) {
    for (Value value : marked)
      if (values.insert(value).second)
        pending.push_back(value);
  }

  void mark(Operation *op) {
    if (op == function || !ops.insert(op).second)
      return;
    mark(op->getParentOp());
    bool isSeparate = hasSeparateResults(op);
    mark(
        op->getOperands().take_front(isSeparate ? countControlOperands(op) : op->getNumOperands()));
    if (isSeparate && isa<scf::WhileOp>(op))
      mark(op->getResult(0));
    for (Region &region : op->getRegions()) {
      for (Block &block : region) {
        if (block.empty())
          continue;
        if (isSeparate)
          ops.insert(&block.back());
        else
          block.back().walk([&](Operation *terminator) { mark(terminator); });
      }
    }
  }

  void propagate(Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
    mark(op);
    if (!hasSeparateResults(op))
      return;
    if (argument) {
      unsigned first = isa<scf::ForOp>(op) ? 1 : 0;
      if (argument.getArgNumber() >= first)
        mark(op->getResult(argument.getArgNumber() - first));
    } else if (std::optional<Carry> carry = findCarry(value)) {
      mark({carry->init, carry->yielded});
    } else {
      for (Region &region : op->getRegions())
        mark(region.front().back().getOperand(cast<OpResult>(value).getResultNumber()));
    }
  }

  Operation *function;
  DenseSet<Operation *> ops;
  DenseSet<Value> values;
  SmallVector<Value> pending;
};

} // namespace

/// Moves the bits up, past `first` that are clear.
static BitVector shift(const BitVector &bits, unsigned first) {
  BitVector shifted(bits.size() + first);
  for (unsigned bit : bits.set_bits())
    shifted.set(bit + first);
  return shifted;
}

static void dropResults(Operation *op, const BitVector &dead) {
  bool isLoop = isa<scf::ForOp, scf::WhileOp>(op);
  OperationState state(op->getLoc(), op->getName(), op->getOperands(), {}, op->getAttrs());
  if (isLoop)
    state.operands.truncate(countControlOperands(op));
  SmallVector<Value> kept;
  for (OpResult result : op->getResults()) {
    if (dead[result.getResultNumber()])
      continue;
    kept.push_back(result);
    state.addTypes(result.getType());
    if (isLoop)
      state.addOperands(op->getOperand(countControlOperands(op) + result.getResultNumber()));
  }
  for (Region &region : op->getRegions()) {
    Block &block = region.front();
    block.back().eraseOperands(shift(dead, block.back().getNumOperands() - dead.size()));
    if (isLoop)
      block.eraseArguments(shift(dead, block.getNumArguments() - dead.size()));
    state.addRegion()->takeBody(region);
  }
  Operation *smaller = OpBuilder(op).create(state);
  for (auto [result, replacement] : llvm::zip_equal(kept, smaller->getResults()))
    result.replaceAllUsesWith(replacement);
  op->dropAllUses();
  op->erase();
}

/// Returns whether the loop had a result that nothing uses.
static bool dropUnusedResults(scf::ForallOp loop) {
  BitVector dead;
  SmallVector<Value> inits, kept;
  for (auto [init, shared, result] :
       llvm::zip_equal(loop.getOutputs(), loop.getRegionIterArgs(), loop.getResults())) {
    dead.push_back(result.use_empty());
    if (result.use_empty()) {
      for (Operation *insert : getInserts(loop, result.getResultNumber()))
        insert->erase();
      shared.replaceAllUsesWith(init);
    } else {
      inits.push_back(init);
      kept.push_back(result);
    }
  }
  if (dead.none())
    return false;
  OpBuilder builder(loop);
  auto smaller = scf::ForallOp::create(builder, loop.getLoc(), loop.getMixedLowerBound(),
                                       loop.getMixedUpperBound(), loop.getMixedStep(), inits,
                                       loop.getMapping());
  loop.getBody()->eraseArguments(shift(dead, loop.getRank()));
  smaller.getRegion().takeBody(loop.getRegion());
  for (auto [result, replacement] : llvm::zip_equal(kept, smaller.getResults()))
    result.replaceAllUsesWith(replacement);
  loop.erase();
  return true;
}

static void eraseDeadOps(func::FuncOp function, CallGraph &calls) {
  Liveness liveness(function, calls);
  SmallVector<Operation *> deadOps;
  SmallVector<std::pair<Operation *, BitVector>> deadResults;
  function.getBody().walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!liveness.isLive(op)) {
      deadOps.push_back(op);
      return WalkResult::skip();
    }
    BitVector dead;
    if (hasSeparateResults(op))
      for (Value result : op->getResults())
        dead.push_back(!liveness.isLive(result));
    if (dead.any())
      deadResults.emplace_back(op, dead);
    return WalkResult::advance();
  });
  for (Operation *op : deadOps)
    op->dropAllReferences();
  for (Operation *op : deadOps) {
    op->dropAllUses();
    op->erase();
  }
  // A dead carry may be the initial value of a dead carry of an inner loop, so those go first.
  for (auto &[op, dead] : llvm::reverse(deadResults))
    dropResults(op, dead);
}

void ad::eraseDeadCode(func::FuncOp function, CallGraph &calls) {
  for (bool hasDropped = true; std::exchange(hasDropped, false);) {
    eraseDeadOps(function, calls);
    function.walk([&](scf::ForallOp loop) { hasDropped |= dropUnusedResults(loop); });
  }
}
