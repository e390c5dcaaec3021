// Makes the private copy of a function that a transform reads.

#include "AD/Transforms/Derivation.h"

#include "AD/Algorithms/Invariants.h"
#include "AD/Builders/Forall.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Encodings.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Interfaces/LoopLikeInterface.h"

using namespace mlir;
using namespace mlir::ad;

/// The most ops that one call in a loop is expanded to.
static constexpr int64_t kInlineLimit = 2000;

// Behind a call a loop would see neither which residuals are invariant, nor that a step reads only
// one part of a tensor.
void Derivation::inlineCallsInLoops(func::FuncOp function) {
  SmallVector<func::CallOp> pending;
  auto collect = [&](Operation *root) {
    root->walk([&](func::CallOp call) { pending.push_back(call); });
  };
  collect(function);
  while (!pending.empty()) {
    func::CallOp call = pending.pop_back_val();
    func::FuncOp callee = calls.getCallee(call);
    bool isInLoop =
        call->getParentOfType<LoopLikeOpInterface>() || call->getParentOfType<linalg::LinalgOp>();
    if (isInLoop && callee.getBody().hasOneBlock() && calls.getExpandedSize(callee) <= kInlineLimit)
      llvm::for_each(inlineCall(call, callee), collect);
  }
}

namespace {
class Decomposer final : public DecomposeBuilder {
public:
  Decomposer(Location location, const Reached &active, bool strongZero, bool forBatch = false)
      : DecomposeBuilder(location), active(active), strongZero(strongZero), forBatch(forBatch) {}
  bool isForBatch() const override { return forBatch; }
  bool isActive(Value value) const override { return active.contains(value); }
  bool hasStrongZero() const override { return strongZero; }

private:
  const Reached &active;
  bool strongZero, forBatch;
};
} // namespace

void ad::decomposeAlways(Operation *op) {
  Reached active;
  op->walk([&](Operation *nested) {
    for (Value result : nested->getResults())
      active[result] = result;
  });
  Decomposer builder(op->getLoc(), active, /*strongZero=*/false);
  builder.setInsertionPoint(op);
  (void)cast<DecomposeRule>(op).decompose(builder);
}

/// Returns whether anything changed.
static bool decomposeOnce(func::FuncOp function, const Reached &active, bool strongZero,
                          bool isForBatch) {
  SmallVector<DecomposeRule> candidates;
  function.walk([&](DecomposeRule op) {
    if (!getReached(op->getResults(), active).empty())
      candidates.push_back(op);
  });
  Decomposer builder(function.getLoc(), active, strongZero, isForBatch);
  // An op around a changed one waits for the next round, which knows the new values' activity.
  DenseSet<Operation *> stale;
  for (DecomposeRule op : candidates) {
    Operation *parent = op->getParentOp();
    builder.setLoc(op->getLoc());
    builder.setInsertionPoint(op);
    if (stale.contains(op) || failed(op.decompose(builder)))
      continue;
    while (parent && stale.insert(parent).second)
      parent = parent->getParentOp();
  }
  return !stale.empty();
}

/// Keeps only the careful version of each inner derivative that passes the test.
static void takeRetries(func::FuncOp function, function_ref<bool(NeedsRetryOp)> test) {
  SmallVector<NeedsRetryOp> taken;
  function.walk([&](NeedsRetryOp op) {
    if (test(op))
      taken.push_back(op);
  });
  for (NeedsRetryOp op : taken) {
    for (Operation *user : llvm::to_vector(op->getUsers())) {
      OpBuilder builder(user);
      if (auto branch = dyn_cast<scf::IfOp>(user))
        replaceOp(branch, inlineBlock(builder, *branch.thenBlock(), {}));
    }
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    replaceOp(op, createConstant(builder, op.getType(), -1));
  }
}

func::FuncOp Derivation::decompose(func::FuncOp function,
                                   function_ref<Reached(func::FuncOp)> findActive,
                                   Purpose purpose) {
  func::FuncOp copy = program.cloneFunction(function, "decomposed");
  inlineCallsInLoops(copy);
  hoistFactorizations(copy);
  // The rules of a parallel loop run its body twice.
  copy.walk([&](scf::ForallOp loop) {
    if (calls.getEffects(loop) == Effects::Any)
      makeSequential(loop);
  });
  // The markers of an earlier derivative would be taken for those of the new one.
  if (purpose != Purpose::Linear && !keepsMarkers)
    lowerLinearMarkers(copy);
  // The quick version of a JVP is right only forward, and only for the tangents that it was given.
  if (purpose == Purpose::Jvp && !keepsMarkers)
    takeRetries(copy, [&](NeedsRetryOp op) { return isRetry || op.getForward(); });
  if (purpose == Purpose::Linear) {
    std::optional<Reached> linear;
    takeRetries(copy, [&](NeedsRetryOp op) {
      if (!linear)
        linear = findActive(copy);
      return !getReached(op.getValues(), *linear).empty();
    });
  }
  while (true) {
    Reached active = findActive(copy);
    if (!castAwayEncodings(copy, active) &&
        !decomposeOnce(copy, active, program.options.strongZero, purpose == Purpose::Batch))
      return copy;
  }
}

/// On linear operands a custom rule has no say: its function is simply applied.
static void callCustomRulesOnLinearValues(func::FuncOp function, const Reached &linear) {
  function.walk([&](Operation *op) {
    if (!isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp>(op) ||
        getReached(op->getOperands(), linear).empty())
      return;
    OpBuilder builder(op);
    replaceOp(op, func::CallOp::create(builder, op->getLoc(),
                                       op->getAttrOfType<FlatSymbolRefAttr>("callee"),
                                       op->getResultTypes(), op->getOperands())
                      .getResults());
  });
}

func::FuncOp Derivation::decomposeLinear(func::FuncOp function, const Positions &linear) {
  auto [entry, isNew] = linearCopies.try_emplace({function, linear, {}});
  if (!isNew)
    return entry->second;
  if (!function.getBody().hasOneBlock()) {
    emitError(function.getLoc()) << "cannot transpose '@" << program.getOriginalName(function)
                                 << (function.isExternal()
                                         ? "': it has no body"
                                         : "': it has unstructured control flow; lift it to 'scf' "
                                           "first, with --ad-raise");
    return nullptr;
  }
  auto findLinear = [&](func::FuncOp copy) {
    return flows.findDependents(copy, linear, Flow::Linear);
  };
  func::FuncOp copy = entry->second = decompose(function, findLinear, Purpose::Linear);
  callCustomRulesOnLinearValues(copy, findLinear(copy));
  Linearity linearity(flows, copy, select(copy.getArguments(), linear));
  if (failed(linearity.verify(copy, [&](Operation *call) {
        return success(decomposeLinear(calls.getCallee(call),
                                       linearity.getLinear(call->getOperands())) != nullptr);
      })))
    entry->second = nullptr;
  return entry->second;
}
