// The tangent of a structured op is another, with the JVP of the body. It reads only the primal's
// operands and results, and recomputes its coefficients from them.

#include "AD/Analysis/Products.h"
#include "AD/Analysis/Structured.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/LinalgOutputs.h"
#include "AD/Rules/Registration.h"

using namespace mlir;
using namespace mlir::ad;

static void addStructuredFlows(linalg::LinalgOp op, FlowGraph &graph) {
  for (OpOperand &operand : op->getOpOperands())
    if (operand.getOperandNumber() < op.getBlock()->getNumArguments())
      graph.addData(operand.get(), op.getMatchingBlockArgument(&operand));
  for (auto [result, init] : llvm::zip(op->getResults(), op.getDpsInitsMutable())) {
    Value yielded = op.getBlock()->back().getOperand(result.getResultNumber());
    graph.addData(yielded, result);
    // The results of an op are batched together, and whenever an operand is.
    for (Value other : op->getResults())
      graph.addControl(result, other);
    for (Value operand : op->getOperands())
      graph.addControl(operand, result);
    if (!writesEachElementOnce(op, &init)) {
      graph.addData(init.get(), result);
      graph.addData(yielded, op.getMatchingBlockArgument(&init));
    }
  }
}

namespace {

class StructuredJvp {
public:
  StructuredJvp(linalg::LinalgOp op, JvpBuilder &b) : op(op), b(b) {
    b.copy(op);
    loops = getLoopSizes(op, [&](Value operand) { return getSizes(b, b.lookup(operand)); });
  }

  LogicalResult emit() {
    for (OpResult result : op->getResults()) {
      if (!b.isActive(result))
        continue;
      Output output(op, result.getResultNumber());
      if (llvm::any_of(loops, isZeroInteger)) {
        b.setTangent(result, b.getTangent(output.init));
        continue;
      }
      FailureOr<Value> tangent =
          output.combiner == Combiner::Extremum ? emitExtremum(output) : emitSum(output);
      if (failed(tangent))
        return failure();
      b.setTangent(result, *tangent);
    }
    return success();
  }

private:
  /// Emits the JVP of the body, with tangents for `only` that operand if it is not null. Running
  /// values have none, so the tangent of a sum is that of its terms.
  LogicalResult emitBody(GenericBuilder &nest, Value only = nullptr) {
    for (OpOperand &operand : op->getOpOperands()) {
      Value argument = op.getMatchingBlockArgument(&operand);
      AffineMap map = op.getMatchingIndexingMap(&operand);
      b.map(argument, nest.read(b.lookup(operand.get()), map));
      Value tangent = b.getTangent(operand.get());
      bool isRead = op.isDpsInput(&operand) || writesEachElementOnce(op, &operand);
      bool counts = tangent && isRead && b.isActive(argument) && (!only || only == argument);
      b.setTangent(argument, counts ? nest.read(tangent, map) : nullptr);
    }
    if (failed(b.emitBlock(*op.getBlock())))
      return failure();
    for (OpResult result : op->getResults()) {
      OpOperand *init = op.getDpsInitOperand(result.getResultNumber());
      Value yielded = op.getBlock()->back().getOperand(result.getResultNumber());
      if (isa<OpResult>(yielded) && yielded.getParentBlock() == op.getBlock() &&
          !matchPattern(yielded, m_Constant()) && writesEachElementOnce(op, init))
        b.lookup(yielded).replaceAllUsesWith(
            nest.read(b.lookup(result), op.getMatchingIndexingMap(init)));
    }
    return success();
  }

  Destination getDestination(const Output &output, Value tensor, Type element = nullptr) {
    auto type = cast<RankedTensorType>(output.result.getType());
    return {tensor, element ? type.clone(element) : type, getSizes(b, b.lookup(output.result))};
  }

  /// The two elements that a contraction multiplies, or nothing.
  SmallVector<Value> getFactors(const Output &output) {
    Operation *sum = output.yielded.getDefiningOp();
    if (output.combiner != Combiner::Sum || !isa_and_present<arith::AddFOp>(sum) ||
        !llvm::is_contained(sum->getOperands(), output.running))
      return {};
    std::optional<std::array<BlockArgument, 2>> factors = ad::getFactors(op, getCandidate(output));
    if (!factors || llvm::all_equal(*factors))
      return {};
    return llvm::to_vector_of<Value>(*factors);
  }

  FailureOr<Value> emitSum(const Output &output) {
    Value sum = output.combiner == Combiner::Sum ? b.getTangent(output.init) : nullptr;
    // The tangent of a contraction is two contractions, and not one op that no back end knows.
    SmallVector<Value> parts = getFactors(output);
    if (parts.empty())
      parts.emplace_back();
    for (Value only : parts) {
      Destination destination = getDestination(output, sum);
      GenericBuilder nest(b, loops);
      if (failed(emitBody(nest, only)))
        return failure();
      if (Value term = b.getTangent(output.yielded))
        sum = nest.accumulate(term, destination, output.map);
    }
    return sum;
  }

  /// The position of an iteration, in the order of the loops.
  Scalar getPosition(GenericBuilder &nest, const Output &output) {
    Index position(b, 0);
    for (auto [loop, size] : llvm::enumerate(loops))
      if (!llvm::is_contained(output.map.getResults(), b.getAffineDimExpr(loop)))
        position = position * size + nest.getIndex(loop);
    return {b, position.getValue()};
  }

  Scalar isEqualIndex(Scalar lhs, Scalar rhs) {
    return {b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lhs.getValue(), rhs.getValue())};
  }

  /// Whether the candidate of an iteration equals the result. The body must have been emitted.
  Scalar isTied(GenericBuilder &nest, const Output &output) {
    return getPrimal(b, getCandidate(output)) ==
           Scalar(b, nest.read(b.lookup(output.result), output.map));
  }

  Scalar isInitTied(GenericBuilder &nest, const Output &output) {
    return Scalar(b, nest.read(b.lookup(output.init), nest.getIdentity())) ==
           Scalar(b, nest.read(b.lookup(output.result), nest.getIdentity()));
  }

  /// For each result, the position of the first or last iteration that ties, or -1 for the init.
  FailureOr<Value> findWinners(const Output &output, const Sizes &sizes) {
    bool isFirst = b.getTieRule() == TieRule::First;
    auto getNoWinner = [&] { return Scalar(b, Index(b, isFirst ? INT64_MAX : -2).getValue()); };
    GenericBuilder start(b, sizes);
    Value winners = start.collect(
        where(isInitTied(start, output), Scalar(b, Index(b, -1).getValue()), getNoWinner())
            .getValue());
    GenericBuilder nest(b, loops);
    if (failed(emitBody(nest)))
      return failure();
    Scalar position = where(isTied(nest, output), getPosition(nest, output), getNoWinner());
    Scalar best(b, nest.addOutput(winners, output.map));
    return nest.yield(
        (isFirst ? best.apply<arith::MinSIOp>(position) : best.apply<arith::MaxSIOp>(position))
            .getValue())[0];
  }

  /// For each result, 1 over the number of elements that tie.
  FailureOr<Value> findShares(const Output &output, const Sizes &sizes) {
    Type type = getAccumulatorType(output.running.getType());
    auto count = [&](Scalar isCounted) {
      return where(isCounted, Scalar(b, createConstant(b, type, 1)),
                   Scalar(b, createConstant(b, type, 0)))
          .getValue();
    };
    GenericBuilder start(b, sizes);
    Value counts = start.collect(count(isInitTied(start, output)));
    Destination destination{counts, cast<RankedTensorType>(counts.getType()), sizes};
    GenericBuilder nest(b, loops);
    if (failed(emitBody(nest)))
      return failure();
    counts = nest.accumulate(count(isTied(nest, output)), destination, output.map);
    GenericBuilder inverse(b, sizes);
    Scalar ties(b, inverse.read(counts, inverse.getIdentity()));
    // Nothing ties with a NaN.
    return inverse.collect((1 / where(ties > ties.like(0), ties, ties.like(1))).getValue());
  }

  FailureOr<Value> emitExtremum(const Output &output) {
    bool isSplit = b.getTieRule() == TieRule::Split;
    Destination destination = getDestination(output, nullptr);
    FailureOr<Value> ties =
        isSplit ? findShares(output, destination.sizes) : findWinners(output, destination.sizes);
    if (failed(ties))
      return failure();
    if (Value tangent = b.getTangent(output.init)) {
      GenericBuilder start(b, destination.sizes);
      Scalar wins = isSplit ? isInitTied(start, output)
                            : isEqualIndex({b, start.read(*ties, start.getIdentity())},
                                           {b, Index(b, -1).getValue()});
      Value share = where(wins, Tangent(b, start.read(tangent, start.getIdentity()))).getValue();
      if (share)
        destination.tensor = castTo(b, start.collect(share), destination.type);
    }
    {
      GenericBuilder nest(b, loops);
      if (failed(emitBody(nest)))
        return failure();
      Scalar wins =
          isSplit ? isTied(nest, output)
                  : isEqualIndex({b, nest.read(*ties, output.map)}, getPosition(nest, output));
      if (Value term = where(wins, getTangent(b, getCandidate(output))).getValue())
        destination.tensor = nest.accumulate(term, destination, output.map);
    }
    if (!isSplit || !destination.tensor)
      return destination.tensor;
    GenericBuilder mean(b, destination.sizes);
    Scalar share(
        b, convertElements(b, mean.read(*ties, mean.getIdentity()), output.running.getType()));
    Scalar sum(b, mean.read(destination.tensor, mean.getIdentity()));
    return castTo(b, mean.collect((sum * share).getValue()), destination.type);
  }

  linalg::LinalgOp op;
  JvpBuilder &b;
  Sizes loops;
};

} // namespace

static LogicalResult differentiateStructured(linalg::LinalgOp op, JvpBuilder &b) {
  return StructuredJvp(op, b).emit();
}

void ad::attachLinalgJvpRules(MLIRContext *context) {
  for (RegisteredOperationName name : context->getRegisteredOperations()) {
    if (name.hasInterface<linalg::LinalgOp>()) {
      attachRule<addStructuredFlows>(name);
      attachRule<differentiateStructured>(name);
    }
  }
}
