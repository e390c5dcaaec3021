// What the transforms share: the private copy that they read, and the sizes of linear values.

#include "AD/Transforms/Derivation.h"

#include "AD/Support/DeadCode.h"
#include "AD/Support/Values.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Dominance.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;
using namespace mlir::ad;

Positions ad::getOthers(ArrayRef<int64_t> positions, int64_t count) {
  BitVector isOther(count, true);
  for (int64_t position : positions)
    isOther.reset(position);
  return Positions(isOther.set_bits_begin(), isOther.set_bits_end());
}

Positions ad::getFloats(TypeRange types) {
  Positions floats;
  for (auto [position, type] : llvm::enumerate(types))
    if (isDifferentiable(type))
      floats.push_back(position);
  return floats;
}

void ad::finishFunction(func::FuncOp function, ValueRange results) {
  auto builder = OpBuilder::atBlockEnd(&function.front());
  func::ReturnOp::create(builder, function.getLoc(), results);
  function.setType(
      builder.getFunctionType(function.front().getArgumentTypes(), results.getTypes()));
}

void Derivation::finish(func::FuncOp function, ValueRange results) {
  finishFunction(function, results);
  emitted.push_back(function);
}

void Derivation::simplifyEmitted() {
  IRRewriter rewriter(program.module.getContext());
  for (func::FuncOp function : std::exchange(emitted, {})) {
    resolveSizes(function);
    DominanceInfo dominance;
    eliminateCommonSubExpressions(rewriter, dominance, function);
    eraseDeadCode(function, calls);
  }
}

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

func::FuncOp Derivation::decompose(func::FuncOp function,
                                   function_ref<Reached(func::FuncOp)> findActive,
                                   Purpose purpose) {
  func::FuncOp copy = program.cloneFunction(function, "decomposed");
  inlineCallsInLoops(copy);
  // The markers of an earlier derivative would be taken for those of the new one.
  if (purpose != Purpose::Linear)
    lowerLinearMarkers(copy);
  while (
      decomposeOnce(copy, findActive(copy), program.options.strongZero, purpose == Purpose::Batch))
    continue;
  return copy;
}

/// On linear operands a custom rule has no say: its function is simply applied.
static void callCustomRulesOnLinearValues(func::FuncOp function, const Reached &linear) {
  function.walk([&](Operation *op) {
    if (!isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp>(op) ||
        getReached(op->getOperands(), linear).empty())
      return;
    OpBuilder builder(op);
    op->replaceAllUsesWith(func::CallOp::create(builder, op->getLoc(),
                                                op->getAttrOfType<FlatSymbolRefAttr>("callee"),
                                                op->getResultTypes(), op->getOperands()));
    op->erase();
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
                                           "first, with --lift-cf-to-scf");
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

bool Derivation::hasResidualSizes(func::FuncOp function, const Positions &linear) {
  Reached values = flows.findDependents(function, linear, Flow::Linear);
  bool statesSizes = false, asksSizes = false;
  function.walk([&](Operation *op) {
    statesSizes |= isa<SizedOp>(op);
    asksSizes |= isa<tensor::DimOp, tensor::RankOp>(op) && values.contains(op->getOperand(0));
  });
  return !asksSizes && (statesSizes || llvm::none_of(values.keys(), [](Value value) {
                          return value && hasDynamicSize(value.getType()) &&
                                 !value.getDefiningOp<ZeroOp>();
                        }));
}

// A linear function is its own derivative. The JVP at zero states every size, and computes them in
// a primal of which nothing else is used.
func::FuncOp Derivation::addResidualSizes(func::FuncOp function, const Positions &linear) {
  Positions results = flows.getDependentResults(function, linear, Flow::Linear);
  func::FuncOp derivative = jvp(function, linear, results);
  if (!derivative)
    return nullptr;
  func::FuncOp sized = program.createFunction(function, "sized", function.getArgumentTypes(), {});
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &sized.front());
  SmallVector<Value> operands(sized.getArguments());
  for (int64_t position : linear) {
    Value tangent = operands[position];
    Sizes sizes;
    if (auto type = dyn_cast<RankedTensorType>(tangent.getType())) {
      SmallVector<Value> dynamic;
      for (int64_t count = type.getNumDynamicDims(); count > 0; --count)
        dynamic.push_back(sized.front().addArgument(b.getIndexType(), b.getLoc()));
      sizes = getMixedValues(type.getShape(), dynamic, b);
      tangent = SizedOp::create(b, tangent, dynamic);
    }
    operands[position] = createZero(b, tangent.getType(), sizes);
    operands.push_back(tangent);
  }
  ValueRange all = func::CallOp::create(b, derivative, operands).getResults();
  SmallVector<Value> returned(all.take_front(function.getNumResults()));
  for (auto [position, tangent] : llvm::zip_equal(results, all.take_back(results.size())))
    returned[position] = tangent;
  finishFunction(sized, returned);
  return sized;
}

static SizedOp findStatedSizes(Value value) {
  for (Operation *user : value.getUsers())
    if (auto sized = dyn_cast<SizedOp>(user); sized && user->getBlock() == value.getParentBlock())
      return sized;
  return nullptr;
}

FailureOr<Sizes> ad::getLinearSizes(ImplicitLocOpBuilder &builder, Value source,
                                    const Linearity &linearity, function_ref<Value(Value)> lookup) {
  Sizes sizes;
  auto type = dyn_cast<RankedTensorType>(source.getType());
  for (int64_t dim = 0; type && dim < type.getRank(); ++dim) {
    SizeSource found{nullptr, source, dim};
    while (found.tensor && linearity.isLinear(found.tensor)) {
      SizedOp stated = findStatedSizes(found.tensor);
      SizeSource next = traceSize(stated ? stated.getResult() : found.tensor, found.dim);
      if (next.tensor == found.tensor)
        return emitError(source.getLoc()) << "cannot tell size " << dim << " of this linear value "
                                          << "without computing it; state it with 'ad.sized'";
      found = next;
    }
    if (found.tensor)
      sizes.push_back(getSize(builder, lookup(found.tensor), found.dim));
    else if (auto value = dyn_cast<Value>(found.size))
      sizes.push_back(lookup(value));
    else
      sizes.push_back(found.size);
  }
  return sizes;
}
