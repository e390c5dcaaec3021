#include "AD/Analysis/Linearity.h"

#include "AD/Analysis/Constants.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Rules.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::isZeroAcrossCalls(const FlowAnalysis &flows, Value value, Flow flow) {
  return isKnownZero(value, [&](OpResult result) -> Value {
    func::FuncOp callee = flows.getTransparentCallee(result.getOwner(), flow);
    if (!callee || !callee.getBody().hasOneBlock())
      return nullptr;
    return callee.front().back().getOperand(result.getResultNumber());
  });
}

namespace {

/// Reports the first requirement of one op that does not hold.
class Check final : public LinearityCheck {
public:
  Check(const FlowAnalysis &flows, const Reached &linear, Operation *op)
      : flows(flows), linear(linear), op(op) {}

  bool isLinear(Value value) const override { return linear.contains(value); }

  void requireTerms(ValueRange terms) override {
    for (Value term : terms)
      if (!isLinear(term) && !isZero(term))
        report("one of its terms is neither linear nor known to be zero", term);
  }

  void requireFactors(Value lhs, Value rhs) override {
    if (isLinear(lhs) && isLinear(rhs))
      report("it multiplies two linear values", rhs);
    else if (!isLinear(lhs) && !isLinear(rhs) && !isZero(lhs))
      requireTerms(rhs);
  }

  void requireResidual(Value value) override {
    if (isLinear(value))
      report("it is not linear in an operand that is linear", value);
  }

  void report(const Twine &reason, Value culprit) {
    if (std::exchange(hasFailed, true))
      return;
    InFlightDiagnostic error = op->emitError();
    error << "'" << op->getName() << "' breaks linearity: " << reason;
    if (Value origin = culprit ? linear.lookup(culprit) : nullptr)
      error.attachNote(origin.getLoc()) << "that value depends on this linear input";
    else if (culprit)
      error.attachNote(culprit.getLoc()) << "this is that term";
  }

  bool hasFailed = false;

private:
  bool isZero(Value value) const { return isZeroAcrossCalls(flows, value, Flow::Linear); }

  const FlowAnalysis &flows;
  const Reached &linear;
  Operation *op;
};

} // namespace

Linearity::Linearity(FlowAnalysis &flows, func::FuncOp function, ValueRange sources)
    : flows(flows), linear(flows.findDependents(function, sources, Flow::Linear)) {
  function.getBody().walk([&](Operation *op) {
    if (hasLinearResult(op) ||
        llvm::any_of(op->getOperands(), [&](Value operand) { return isLinear(operand); }))
      touching.insert(op);
    if (touches(op))
      touching.insert(op->getParentOp());
  });
}

bool Linearity::hasLinearResult(Operation *op) const {
  return llvm::any_of(op->getResults(), [&](Value result) { return isLinear(result); });
}

bool Linearity::isMixed(Operation *op) const {
  return touches(op) &&
         llvm::any_of(op->getResults(), [&](Value result) { return !isLinear(result); });
}

LogicalResult Linearity::verifyTerms(Operation *op, ValueRange terms) const {
  Check check(flows, linear, op);
  check.requireTerms(terms);
  return failure(check.hasFailed);
}

LogicalResult Linearity::verify(Operation *root,
                                function_ref<LogicalResult(Operation *)> verifyCall) const {
  // Nested ops come first, so that an error is at the innermost op.
  WalkResult result = root->walk([&](Operation *op) -> WalkResult {
    if (op == root || !touches(op) || op->hasTrait<OpTrait::IsTerminator>() ||
        isa<ZeroOp, tensor::DimOp, tensor::RankOp, tensor::ParallelInsertSliceOp>(op))
      return success();
    if (flows.getTransparentCallee(op, Flow::Linear))
      return verifyCall(op);
    Check check(flows, linear, op);
    if (auto rule = dyn_cast<TransposeRule>(op)) {
      rule.checkLinearity(check);
    } else if (auto custom = dyn_cast<CustomTransposeOp>(op)) {
      for (Value other : custom.getInputs().drop_back(custom.getWrt().size()))
        check.requireResidual(other);
      check.requireTerms(custom.getInputs().take_back(custom.getWrt().size()));
    } else {
      auto operands = op->getOperands();
      auto culprit = llvm::find_if(operands, [&](Value operand) { return isLinear(operand); });
      check.report(isa<func::CallOp>(op) ? "it calls a function that has no body; declare its "
                                           "transpose with 'ad.custom_transpose'"
                                         : "it uses a linear value, and has no transpose rule",
                   culprit == operands.end() ? nullptr : *culprit);
    }
    return failure(check.hasFailed);
  });
  return failure(result.wasInterrupted());
}
