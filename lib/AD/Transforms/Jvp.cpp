// Forward mode: emits each op's primal and, if it is active, its tangent.

#include "AD/Analysis/Calls.h"
#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Sizes.h"
#include "AD/Import/Foreign.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

class JvpEmitter final : public JvpBuilder {
public:
  JvpEmitter(Derivation &derivation, func::FuncOp source, Reached active)
      : JvpBuilder(source.getLoc()), derivation(derivation), source(source),
        active(std::move(active)) {}

  bool isActive(Value value) const override { return active.contains(value); }
  Value getTangent(Value value) const override { return tangents.lookup(value); }
  TieRule getTieRule() const override { return derivation.program.options.ties; }

  Value getTangentOrZero(Value value) override {
    if (Value tangent = getTangent(value))
      return tangent;
    return ZeroOp::create(*this, value.getType(), getDynamicSizesOf(value));
  }

  void setTangent(Value value, Value tangent) override {
    if (tangent && tangent.getType() == value.getType() && hasDynamicSize(value.getType()))
      tangent = SizedOp::create(*this, tangent, getDynamicSizesOf(value));
    // No slice of an empty tensor is valid, so no rule should get to make one.
    tangents[value] = isEmptyTensor(value.getType()) ? nullptr : tangent;
  }

  LogicalResult emitBlock(Block &block) override {
    Location outer = getLoc();
    for (Operation &op : block.without_terminator()) {
      setLoc(op.getLoc());
      for (Value result : op.getResults()) {
        tangents.erase(result);
        mapping.erase(result);
      }
      if (getReached(op.getResults(), active).empty())
        copy(&op);
      else if (failed(emitActive(&op)) || failed(checkRule(&op)))
        return failure();
    }
    setLoc(outer);
    return success();
  }

  /// Reports the first op by which a derivative would leave the values that can carry one.
  LogicalResult checkActivePath() {
    WalkResult result = source.walk([&](Operation *op) -> WalkResult {
      if (op->getNumSuccessors() > 0 && !active.empty() &&
          (op->getParentOp() == source ||
           !getReached(op->getParentOp()->getResults(), active).empty()))
        return refuse(op, "it is unstructured control flow",
                      "lift it to 'scf' first, with --ad-raise");
      auto isActiveOrUsesMemory = [&](Value value) { return isActive(value) || isActive(nullptr); };
      bool usesMemory = llvm::any_of(op->getOperands(), [&](Value operand) {
        return isa<BaseMemRefType>(operand.getType()) && isActiveOrUsesMemory(operand);
      });
      bool hasActiveValue = !getReached(op->getOperands(), active).empty() ||
                            !getReached(op->getResults(), active).empty();
      if (usesMemory && hasActiveValue)
        return refuseMemory(op);
      return success();
    });
    if (result.wasInterrupted())
      return failure();
    if (!isActive(nullptr))
      return success();
    if (Operation *writer = findHiddenWrite(source, active))
      return refuseHiddenWrite(writer);
    // The memory is then read and written behind calls, or through pointers.
    Operation *culprit = source;
    source.getBody().walk([&](Operation *op) {
      if (derivation.calls.getOwnEffects(op) != Effects::Any)
        return WalkResult::advance();
      culprit = op;
      return WalkResult::interrupt();
    });
    return refuseMemory(culprit);
  }

private:
  SmallVector<Value> getDynamicSizesOf(Value value) {
    return getDynamicSizes(*this, value.getType(), getSizes(*this, lookup(value)));
  }

  LogicalResult emitActive(Operation *op) {
    for (Value result : op->getResults())
      if (isActive(result) && !isDifferentiable(result.getType()))
        return refuseType(op, result.getType());
    if (isa<func::CallOp, CheckpointOp>(op))
      return emitCall(op);
    if (isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp, CustomTransposeOp>(op))
      return emitCustomJvp(derivation, op, *this);
    if (auto rule = dyn_cast<JvpRule>(op))
      return rule.jvp(*this);
    return refuseWithoutRule(op);
  }

  LogicalResult emitCall(Operation *call) {
    func::FuncOp callee = derivation.calls.getCallee(call);
    if (callee.isExternal())
      return refuseWithoutRule(call);
    Positions wrt, results = getReached(call->getResults(), active);
    SmallVector<Value> operands = lookup(call->getOperands());
    for (auto [position, operand] : llvm::enumerate(call->getOperands())) {
      if (Value tangent = getTangent(operand)) {
        wrt.push_back(position);
        operands.push_back(tangent);
      }
    }
    func::FuncOp derivative = derivation.jvp(callee, wrt, results);
    if (!derivative)
      return failure();
    OperationState state(getLoc(), call->getName(), operands, derivative.getResultTypes());
    state.addAttribute("callee", SymbolRefAttr::get(derivative));
    if (auto checkpoint = dyn_cast<CheckpointOp>(call); checkpoint && checkpoint.getRepeats())
      state.addAttribute(checkpoint.getRepeatsAttrName(), getUnitAttr());
    ValueRange values = OpBuilder::create(state)->getResults();
    map(call->getResults(), values.take_front(call->getNumResults()));
    for (auto [position, tangent] : llvm::zip_equal(results, values.take_back(results.size())))
      setTangent(call->getResult(position), tangent);
    return success();
  }

  LogicalResult checkRule(Operation *op) {
    for (OpResult result : op->getResults()) {
      Value primal = mapping.lookupOrNull(result), tangent = getTangent(result);
      if (!primal || primal.getType() != result.getType() ||
          (tangent && tangent.getType() != result.getType()))
        return emitError() << "the JVP rule of '" << op->getName() << "' must give result "
                           << result.getResultNumber() << " a primal, and any tangent, of type "
                           << result.getType();
      // Without this a tangent that no result needs could reach a loop that has no carry for it.
      if (!isActive(result))
        tangents.erase(result);
    }
    return success();
  }

  /// The op that may put an active value into a global, or into state that we cannot see.
  Operation *findHiddenWrite(func::FuncOp function, const Reached &varied) {
    Operation *found = nullptr;
    function.walk([&](Operation *op) {
      Positions operands = getReached(op->getOperands(), varied);
      if (operands.empty())
        return WalkResult::advance();
      func::FuncOp callee = derivation.flows.getTransparentCallee(op, Flow::Derivative);
      if (callee && searched.insert(callee).second)
        found = findHiddenWrite(
            callee, derivation.flows.findDependents(callee, operands, Flow::Derivative));
      else if (!callee && derivation.flows.state.getEffects(op, /*countsUnknown=*/true).writes)
        found = op;
      return found ? WalkResult::interrupt() : WalkResult::advance();
    });
    return found;
  }

  LogicalResult refuseHiddenWrite(Operation *op) {
    if (derivation.flows.state.getEffects(op, /*countsUnknown=*/false).writes)
      return refuse(op, "the derivative would pass through a global",
                    "pass the value on as an argument or a result, or store it through "
                    "'ad.stop_gradient'");
    if (!getReached(op->getResults(), active).empty())
      return refuseWithoutRule(op);
    return refuse(op, "it may keep an active value, which another such op may give back",
                  "pass its operands through 'ad.stop_gradient', or declare the functions without "
                  "a body that have no side effects 'ad.pure'");
  }

  LogicalResult refuseWithoutRule(Operation *op) {
    if (derivation.calls.getCallee(op))
      return refuse(op, "it has no body and no derivative rule",
                    "call it with a custom rule, such as 'ad.custom_jvp', or pass its operands "
                    "through 'ad.stop_gradient'");
    if (op->getName().getDialectNamespace() == "affine")
      return refuse(op, "it has no derivative rule",
                    "turn it into 'scf' or 'linalg' first, with --ad-raise");
    if (op->getName().getDialectNamespace() == "tosa")
      return refuse(op, "it has no derivative rule",
                    "lower TOSA first, with --pass-pipeline='builtin.module(func.func("
                    "tosa-to-linalg-named, tosa-to-linalg, tosa-to-arith, tosa-to-tensor))'");
    if (isInForeignDialect(op))
      return refuse(op, "it has no derivative rule",
                    "only a well-formed scan, scatter or sort of its dialect has one; decompose "
                    "it before the export");
    return refuse(op, "it has no derivative rule",
                  "pass its operands through 'ad.stop_gradient', put it in a function with a "
                  "custom rule, or attach a 'JvpRule' to it");
  }

  LogicalResult refuseMemory(Operation *op) {
    return refuse(op, "the derivative would pass through memory",
                  "turn memrefs into tensors first, with --ad-raise");
  }

  LogicalResult refuseType(Operation *op, Type type) {
    if (isa<BaseMemRefType>(type))
      return refuseMemory(op);
    if (getElementTypeOrSelf(type).isIntOrIndex())
      return refuse(op, "it takes the bits of a float, and they come back as a float",
                    "use float arithmetic, put it in a function with a custom rule, or pass the "
                    "float through 'ad.stop_gradient'");
    std::string name;
    llvm::raw_string_ostream(name) << type;
    return refuse(op, "its result of type '" + name + "' cannot carry a derivative",
                  "use scalars, dense ranked tensors or fixed-size vectors, or give the type the "
                  "interface 'DifferentiableType'");
  }

  LogicalResult refuse(Operation *op, const Twine &reason, StringRef remedy) {
    InFlightDiagnostic error = mlir::emitError(op->getLoc());
    if (func::FuncOp callee = derivation.calls.getCallee(op))
      error << "cannot differentiate the call to '@" << derivation.program.getOriginalName(callee);
    else
      error << "cannot differentiate '" << op->getName();
    error << "': " << reason;
    for (Value value : join<Value>(op->getOperands(), op->getResults())) {
      auto origin = dyn_cast_if_present<BlockArgument>(active.lookup(value));
      if (!origin)
        continue;
      error.attachNote(origin.getLoc())
          << "it depends on argument " << origin.getArgNumber() << " of '@"
          << derivation.program.getOriginalName(source) << "', which is being differentiated";
      break;
    }
    error.attachNote(op->getLoc()) << remedy;
    return error;
  }

  Derivation &derivation;
  func::FuncOp source;
  Reached active;
  DenseMap<Value, Value> tangents;
  DenseSet<Operation *> searched;
};

} // namespace

func::FuncOp Derivation::jvp(func::FuncOp function, const Positions &wrt,
                             const Positions &results) {
  auto [entry, isNew] = jvps.try_emplace({function, wrt, results});
  if (!isNew)
    return entry->second;
  if (function.isExternal()) {
    emitError(function.getLoc()) << "cannot differentiate '@" << function.getName()
                                 << "': it has no body; call it with a custom rule, such as "
                                    "'ad.custom_jvp', from a function that has one";
    return nullptr;
  }
  auto findActive = [&](func::FuncOp copy) {
    Reached varied = flows.findDependents(copy, wrt, Flow::Derivative), active;
    Reached useful = flows.findSources(copy, results, Flow::Derivative, &varied);
    for (auto [value, origin] : varied)
      if (useful.contains(value))
        active[value] = origin;
    return active;
  };
  auto emitting = beginEmitting();
  func::FuncOp source = decompose(function, findActive, Purpose::Jvp);
  JvpEmitter b(*this, source, findActive(source));
  if (failed(b.checkActivePath()))
    return nullptr;

  ArrayRef<Type> inputs = function.getArgumentTypes(), outputs = function.getResultTypes();
  func::FuncOp derivative = entry->second =
      program.createFunction(function, "jvp", join<Type>(inputs, select(inputs, wrt)),
                             join<Type>(outputs, select(outputs, results)));
  ValueRange primals = derivative.getArguments().take_front(inputs.size());
  b.setInsertionPointToEnd(&derivative.front());
  b.map(source.getArguments(), primals);
  for (auto [position, tangent] :
       llvm::zip_equal(wrt, derivative.getArguments().take_back(wrt.size()))) {
    Value argument = source.getArgument(position);
    tangent.setLoc(argument.getLoc());
    // Even an unused tangent has its sizes stated, for the zero that is its cotangent.
    b.setTangent(argument, tangent);
    if (!b.isActive(argument))
      b.setTangent(argument, nullptr);
  }

  SmallVector<Value> returned;
  if (source.getBody().hasOneBlock()) {
    if (failed(b.emitBlock(source.front())))
      return entry->second = nullptr;
    returned = source.front().back().getOperands();
  } else {
    // Nothing in it is active.
    auto call = func::CallOp::create(b, function, primals);
    returned = call.getResults();
    b.map(returned, returned);
  }
  SmallVector<Value> values = b.lookup(returned);
  for (int64_t position : results)
    values.push_back(b.getTangentOrZero(returned[position]));
  finish(derivative, values);
  return derivative;
}
