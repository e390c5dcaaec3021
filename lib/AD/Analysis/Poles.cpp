#include "AD/Analysis/Poles.h"

#include "AD/Analysis/Constants.h"
#include "AD/Analysis/Products.h"
#include "AD/Analysis/Signs.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Rules.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ad;

// What may hold of a value, beside its signs.
constexpr uint16_t kVaried = 8, kTangent = 16;
/// A tangent that passed a pole or a kink.
constexpr uint16_t kSingular = 32;
/// It depends on a pole, and is then not finite. So where it is 0, that pole was not met.
constexpr uint16_t kInfinite = 64;
/// It depends on a pole, and may then be anything.
constexpr uint16_t kSteep = 128;
/// It depends on the side of a kink.
constexpr uint16_t kSided = 256;

/// Whether an operand that is not finite leaves the result so, if the result depends on it at all.
static bool keepsInfinite(Operation *op, unsigned operand) {
  if (isa<math::PowFOp, math::FPowIOp>(op))
    return getConstantExponent(op).value_or(0) > 0;
  if (isa<arith::DivFOp>(op))
    return operand == 0;
  return onlyMoves(op) || isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::MulFOp,
                              arith::SelectOp, arith::MaximumFOp, arith::MinimumFOp, math::AbsFOp,
                              math::FmaOp, math::LogOp, math::Log1pOp, math::SqrtOp>(op);
}

class PoleAnalysis::Visit final : public PoleContext, FlowGraph {
public:
  Visit(PoleAnalysis &analysis, func::FuncOp body, ArrayRef<Traits> arguments)
      : PoleContext{body, {}, {}}, results(body.getNumResults()), analysis(analysis) {
    for (auto [argument, given] : llvm::zip_equal(body.getArguments(), arguments))
      traits[argument] = given;
  }

  void run() {
    round = analysis.round;
    isRunning = true;
    visit(function.front());
    isRunning = false;
    for (auto [result, value] : llvm::zip_equal(results, function.front().back().getOperands()))
      analysis.changedResults |= std::exchange(result, get(value)) != get(value);
  }

  SmallVector<Traits> results;
  int round = -1;
  bool isRunning = false;

private:
  Traits get(Value value) const { return traits.lookup(value); }

  void add(Value value, Traits more) {
    if (!isDifferentiable(value.getType()))
      return;
    Traits &known = traits[value];
    changedArgument |= isa<BlockArgument>(value) && (more & ~known);
    known |= more;
  }

  void addData(Value from, Value to) override { add(to, get(from) & passed(from, to)); }
  void addControl(Value, Value) override {}

  /// The signs of a sum or a maximum are those after its first term. One that has no term is
  /// constant, so it does no harm at a pole.
  Traits passed(Value from, Value to) const {
    auto reduction = dyn_cast<linalg::LinalgOp>(current);
    auto result = dyn_cast<OpResult>(to);
    if (reduction && result && reduction.getNumReductionLoops() > 0) {
      OpOperand *init = reduction.getDpsInitOperand(result.getResultNumber());
      if (from == init->get() && reduction.getMatchingIndexingMap(init).isProjectedPermutation())
        return Traits(~kAnySign);
    }
    return Traits(onlyMoves(current) ? ~0 : ~kAnySign);
  }

  void follow(Operation *op) {
    current = op;
    addOwnFlows(op, *this);
  }

  void visit(Block &block) {
    for (Operation &op : block.without_terminator()) {
      func::FuncOp callee = analysis.calls.getCallee(&op);
      if (isa<func::CallOp, CheckpointOp>(op) && callee.getBody().hasOneBlock())
        visitCall(&op, callee);
      else if (op.getNumRegions() > 0)
        visitRegions(&op);
      else
        visitOp(&op);
    }
  }

  void visitCall(Operation *call, func::FuncOp callee) {
    SmallVector<Traits> given =
        llvm::map_to_vector(call->getOperands(), [&](Value operand) { return get(operand); });
    Visit &inner = analysis.visit(callee, given);
    for (auto [result, returned] : llvm::zip_equal(call->getResults(), inner.results))
      add(result, returned);
    if (joinOperands(call) & kTangent)
      calls[call] = &inner;
    if (!(joinOperands(call) & kSingular) && hidesPole(inner.results))
      for (Value result : call->getResults())
        add(result, (get(result) & (kTangent | kVaried)) == kVaried ? kSteep : 0);
  }

  /// Whether only the tangents show a pole, as when a custom rule has one and its function has not.
  static bool hidesPole(ArrayRef<Traits> results) {
    Traits primals = 0, tangents = 0;
    for (Traits result : results)
      (result & kTangent ? tangents : primals) |= result;
    return (tangents & kSingular) && !(primals & (kSteep | kInfinite));
  }

  void visitRegions(Operation *op) {
    if (!onlyMoves(op)) {
      SmallVector<Value> made(op->getResults());
      for (Region &region : op->getRegions())
        for (Block &block : region)
          llvm::append_range(made, block.getArguments());
      for (Value value : made)
        add(value, kAnySign);
    }
    follow(op);
    do {
      for (Region &region : op->getRegions())
        for (Block &block : region)
          if (block.mightHaveTerminator())
            visit(block);
      changedArgument = false;
      follow(op);
    } while (changedArgument);
  }

  Traits joinOperands(Operation *op) const {
    Traits all = 0;
    for (Value operand : op->getOperands())
      all |= get(operand);
    return all;
  }

  void visitOp(Operation *op) {
    if (op->getNumResults() == 0)
      return;
    follow(op);
    Traits own = joinOperands(op) & kTangent ? visitLinear(op) : visitPrimal(op);
    if (!onlyMoves(op))
      own |= computeSigns(op, [&](Value value) { return get(value) & kAnySign; });
    for (Value result : op->getResults())
      add(result, own);
  }

  bool mayVanish(Value value) const { return (get(value) & kVaried) && (get(value) & kZero); }

  /// What the op's own pole makes of its result, or nothing if it meets none.
  Traits findPole(Operation *op) const {
    auto unlessSafe = [&](unsigned operand, Traits effect) -> Traits {
      return mayVanish(op->getOperand(operand)) ? effect : 0;
    };
    if (isa<math::SqrtOp, math::CbrtOp>(op))
      return unlessSafe(0, kSteep);
    if (isa<math::LogOp, math::Log2Op, math::Log10Op, math::RsqrtOp>(op))
      return unlessSafe(0, kInfinite);
    if (isa<math::Log1pOp>(op))
      return get(op->getOperand(0)) & kNegative ? kInfinite : 0;
    if (isQuotient(op))
      return unlessSafe(1, isa<arith::DivFOp>(op) ? kInfinite : kSteep);
    if (isa<math::PowFOp, math::FPowIOp>(op)) {
      double exponent = getConstantExponent(op).value_or(0.5);
      return exponent >= 1 || exponent == 0 ? 0 : unlessSafe(0, exponent < 0 ? kInfinite : kSteep);
    }
    // What a custom rule or a function without a body stands for may have any pole.
    if (analysis.calls.getCallee(op) ||
        isa<EighOp, SvdOp, math::AcosOp, math::AcoshOp, math::AsinOp, math::Atan2Op, math::AtanhOp,
            complex::AbsOp, complex::AngleOp, complex::Atan2Op, complex::Log1pOp, complex::LogOp,
            complex::PowOp, complex::PowiOp, complex::RsqrtOp, complex::SignOp, complex::SqrtOp>(
            op))
      return kSteep;
    return 0;
  }

  Traits visitPrimal(Operation *op) {
    if (llvm::none_of(op->getResults(), [&](Value result) { return get(result) & kVaried; }))
      return 0;
    Traits own = findPole(op);
    analysis.hasPole |= own != 0;
    if (analysis.findsKinks && isa<SignOp>(op))
      own |= kSteep | kSided;
    for (OpOperand &operand : op->getOpOperands())
      if ((get(operand.get()) & kInfinite) && !keepsInfinite(op, operand.getOperandNumber()))
        own |= kSteep;
    return own;
  }

  Traits visitLinear(Operation *op) {
    bool isSingular = joinOperands(op) & kSingular;
    if (isSingular)
      analysis.carriers.insert(op);
    if (!isa<ScaleOp>(op) && !isQuotient(op)) {
      // A plain product, or a rule that we cannot see into.
      analysis.isAtRisk |= isSingular && llvm::any_of(op->getOperands(), [&](Value operand) {
                             return (get(operand) & (kTangent | kSteep)) == kSteep;
                           });
      return 0;
    }
    Hazards found;
    found.isSecond = get(op->getOperand(1)) & kTangent;
    if (found.isSecond && isQuotient(op))
      return 0;
    Value factor = op->getOperand(found.isSecond ? 0 : 1);
    found.isPole = isQuotient(op) && mayVanish(factor);
    found.isKink = analysis.findsKinks && factor.getDefiningOp<SignOp>() && mayVanish(factor);
    Traits inexact = op->hasAttr(ADDialect::kExactZeroAttrName) ? kSided
                     : isQuotient(op)                           ? kSteep | kInfinite
                                                                : kSteep;
    found.isInexact = isSingular && (get(factor) & inexact);
    if (found.isPole || found.isKink || found.isInexact)
      products[op] = found;
    analysis.isAtRisk |= found.isKink || found.isInexact;
    return found.isPole || found.isKink ? kSingular : 0;
  }

  PoleAnalysis &analysis;
  DenseMap<Value, Traits> traits;
  Operation *current = nullptr;
  bool changedArgument = false;
};

PoleAnalysis::PoleAnalysis(CallGraph &calls, func::FuncOp function, const Positions &varied,
                           const Positions &tangents, bool findsKinks)
    : calls(calls), findsKinks(findsKinks) {
  SmallVector<Traits> arguments(function.getNumArguments(), kAnySign);
  for (int64_t position : varied)
    arguments[position] |= kVaried;
  for (int64_t position : tangents)
    arguments[position] |= kTangent;
  do {
    ++round;
    usedGuess = changedResults = false;
    root = &visit(function, arguments);
  } while (usedGuess && changedResults);
}

PoleAnalysis::~PoleAnalysis() = default;

const PoleContext &PoleAnalysis::getRoot() const { return *root; }

PoleAnalysis::Visit &PoleAnalysis::visit(func::FuncOp function, ArrayRef<Traits> arguments) {
  std::unique_ptr<Visit> &known = visits[{function, SmallVector<Traits>(arguments)}];
  if (!known)
    known = std::make_unique<Visit>(*this, function, arguments);
  usedGuess |= known->isRunning;
  if (known->round != round)
    known->run();
  return *known;
}
