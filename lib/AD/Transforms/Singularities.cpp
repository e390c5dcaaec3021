#include "AD/Transforms/Singularities.h"

#include "AD/Analysis/Calls.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// The singular part doubles the code at each order. Past this one, a pole that is met gives NaN.
constexpr int kMaxExactOrder = 4;

/// Whether `test` holds for an op of the function, or of any function or rule that it uses.
static bool anyUsedOp(Program &program, Operation *user, function_ref<bool(Operation *)> test) {
  return llvm::any_of(program.findUsed(user), [&](Operation *used) {
    return used
        ->walk([&](Operation *op) {
          return op != used && test(op) ? WalkResult::interrupt() : WalkResult::advance();
        })
        .wasInterrupted();
  });
}

static bool isRepeatable(Program &program, CallGraph &calls, Operation *user) {
  return !anyUsedOp(program, user,
                    [&](Operation *op) { return calls.getOwnEffects(op) == Effects::Any; });
}

/// Whether the singular part of a tangent can go through the op beside the tangent itself.
static bool canCarryTwice(Program &program, CallGraph &calls, Operation *op) {
  if (isa<CustomTransposeOp>(op))
    return isRepeatable(program, calls, op);
  return isa<JvpRule, DecomposeRule, FlowRule, CustomJvpOp, CustomVjpOp, CustomPartialsOp>(op) ||
         llvm::none_of(op->getResultTypes(), isDifferentiable);
}

/// A function whose float results are the mean of those on the two sides of each kink.
static func::FuncOp createMeanOfSides(Program &program, func::FuncOp function) {
  func::FuncOp mean = program.createFunction(function, "sides", function.getArgumentTypes(), {});
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &mean.front());
  auto callSide = [&](int side) -> SmallVector<Value> {
    return func::CallOp::create(b, makeOneSided(program, function, side), mean.getArguments())
        .getResults();
  };
  SmallVector<Value> results = callSide(1), others = callSide(-1);
  for (int64_t i : getFloats(function.getResultTypes()))
    results[i] =
        mapElements(b, {results[i], others[i]}, results[i].getType(), [&](ValueRange sides) {
          return SmallVector{(0.5 * Scalar(b, sides[0]) + 0.5 * Scalar(b, sides[1])).getValue()};
        })[0];
  finishFunction(mean, results);
  return mean;
}

namespace {

/// A plain JVP, with its hazards.
class Attempt {
public:
  Attempt(Program &program, func::FuncOp function, const Positions &wrt, bool findsKinks,
          bool isRetry)
      : derivation(program), results(getFloats(function.getResultTypes())) {
    derivation.isRetry = isRetry;
    jvp = derivation.jvp(function, wrt, results);
    if (!jvp || !(findsKinks || program.options.watchesPoles()))
      return;
    Positions tangents =
        llvm::to_vector(llvm::seq<int64_t>(function.getNumArguments(), jvp.getNumArguments()));
    poles.emplace(derivation.calls, jvp, wrt, tangents, findsKinks);
  }

  bool isAtRisk() const { return poles && poles->isAtRisk; }

  /// A JVP that needs no retry.
  func::FuncOp makeFinal(int order, std::optional<Sweeps> sweeps) {
    if (!isAtRisk())
      return jvp;
    Program &program = derivation.program;
    bool canFollow = order <= kMaxExactOrder && llvm::all_of(poles->carriers, [&](Operation *op) {
                       return canCarryTwice(program, derivation.calls, op);
                     });
    return canFollow ? addSingularPart(program, poles->getRoot(), results.size())
                     : makeWary(program, poles->getRoot(), sweeps.value_or(Sweeps::Both));
  }

  Derivation derivation;
  Positions results;
  func::FuncOp jvp;
  std::optional<PoleAnalysis> poles;
};

} // namespace

Jvps ad::deriveJvps(Program &program, func::FuncOp function, const Positions &wrt,
                    std::optional<Sweeps> sweeps) {
  // Only a derivative holds this op, so the request is of order two or more.
  bool hasKinks = anyUsedOp(program, function, llvm::IsaPred<SignOp>);
  Attempt first(program, function, wrt, hasKinks, /*isRetry=*/false);
  if (!first.isAtRisk())
    return {first.jvp, nullptr};
  int order = program.getOrder(function) + 1;
  if (!sweeps || (order > kMaxExactOrder && !hasKinks) ||
      !isRepeatable(program, first.derivation.calls, function)) {
    Attempt only(program, function, wrt, hasKinks, /*isRetry=*/true);
    return {only.makeFinal(order, sweeps), nullptr};
  }
  func::FuncOp source = hasKinks ? createMeanOfSides(program, function) : function;
  if (failed(program.prepare(source)))
    return {};
  func::FuncOp retry = Attempt(program, source, wrt, /*findsKinks=*/false, /*isRetry=*/true)
                           .makeFinal(order, sweeps);
  if (!retry)
    return {};
  if (program.options.trapsNaN())
    return {first.jvp, retry};
  return {makeWary(program, first.poles->getRoot(), *sweeps), retry};
}

SmallVector<Value> ad::createRetry(Program &program, ImplicitLocOpBuilder &b, ValueRange first,
                                   bool isForward, function_ref<SmallVector<Value>()> retry) {
  // No NaN may ask for it then.
  if (program.options.trapsNaN())
    return retry();
  return scf::IfOp::create(
             b, NeedsRetryOp::create(b, first, isForward),
             [&](OpBuilder &, Location) { scf::YieldOp::create(b, retry()); },
             [&](OpBuilder &, Location) { scf::YieldOp::create(b, first); })
      .getResults();
}

bool ad::mayMeetPole(func::FuncOp function, ArrayRef<int64_t> varied) {
  SymbolTable symbols(function->getParentOp());
  CallGraph calls(symbols);
  return PoleAnalysis(calls, function, Positions(varied), {}, /*findsKinks=*/false).hasPole;
}
