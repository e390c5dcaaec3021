// The rules of `ad.scatter_add` and `ad.scatter`.

#include "AD/Builders/Generic.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/LinalgBatch.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

using Combiner = arith::AtomicRMWKind;

namespace {

/// Moves elements between the positions of a scatter's updates and those of its destination.
class Placement {
public:
  Placement(RuleBuilder &builder, Operation *op, Sizes updates)
      : b(builder), body(op->getRegion(0).front()), updates(std::move(updates)) {}

  Value gather(Value tensor) const {
    GenericBuilder nest(b, updates);
    return nest.collect(tensor::ExtractOp::create(b, tensor, find(nest.getIndices())));
  }

  Value scatter(Combiner combiner, Value values, Value destination) const {
    return createScatter(b, combiner, values, destination,
                         [&](ValueRange indices) { return find(indices); });
  }

  /// The number of each update in row-major order.
  Value number() const {
    GenericBuilder nest(b, updates);
    Index count(b, int64_t{0});
    for (auto [size, index] : llvm::zip_equal(updates, nest.getIndices()))
      count = count * size + index;
    return nest.collect(count.getValue());
  }

private:
  SmallVector<Value> find(ValueRange indices) const {
    b.map(body.getArguments(), indices);
    for (Operation &op : body.without_terminator())
      b.copy(&op);
    return b.lookup(body.back().getOperands());
  }

  RuleBuilder &b;
  Block &body;
  Sizes updates;
};

} // namespace

/// Applies a formula to the elements of tensors of one shape.
static Value apply(ImplicitLocOpBuilder &b, ValueRange tensors,
                   function_ref<Scalar(ArrayRef<Scalar>)> formula) {
  GenericBuilder nest(b, getSizes(b, tensors.front()));
  auto elements = llvm::map_to_vector(
      tensors, [&](Value tensor) { return Scalar(b, nest.read(tensor, nest.getIdentity())); });
  return nest.collect(formula(elements).getValue());
}

static Value areEqual(ImplicitLocOpBuilder &b, Value first, Value second) {
  return apply(b, {first, second}, [&](ArrayRef<Scalar> x) -> Scalar {
    if (isa<FloatType>(x[0].getValue().getType()))
      return x[0] == x[1];
    return {b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, x[0].getValue(), x[1].getValue())};
  });
}

static Value keepWhere(ImplicitLocOpBuilder &b, Value conditions, Value values, double others = 0) {
  return apply(b, {conditions, values},
               [&](ArrayRef<Scalar> x) { return where(x[0], x[1], x[1].like(others)); });
}

static void addScatterFlows(Operation *op, FlowGraph &graph) {
  for (Value operand : op->getOperands())
    graph.addData(operand, op->getResult(0));
  for (Value index : op->getRegion(0).front().back().getOperands())
    graph.addControl(index, op->getResult(0));
}

/// A product is differentiated step by step, which is exact where factors are 0.
static LogicalResult decomposeScatter(ScatterOp op, DecomposeBuilder &b) {
  if (op.getCombiner() != Combiner::mulf || b.isForBatch())
    return failure();
  lowerToLoops(op);
  return success();
}

static LogicalResult differentiateScatter(ScatterOp op, JvpBuilder &b) {
  if (op.getCombiner() == Combiner::assign || op.getCombiner() == Combiner::addf)
    return applyToTangents(op, b);
  b.copy(op);
  Value result = b.lookup(op), updates = b.lookup(op.getUpdates());
  Placement placement(b, op, getSizes(b, updates));
  Value updateWins = areEqual(b, updates, placement.gather(result));
  Value destWins = areEqual(b, b.lookup(op.getDest()), result), counts;
  auto toNumbers = [&](Value wins, Type type, double ifWins, double ifLoses) {
    return apply(b, wins, [&](ArrayRef<Scalar> x) {
      Scalar number(b, createConstant(b, type, ifWins));
      return where(x[0], number, number.like(ifLoses));
    });
  };
  Type element = op.getType().getElementType(), wide = getAccumulatorType(element);
  if (b.getTieRule() == TieRule::Split) {
    Value shares = toNumbers(updateWins, wide, 1, 0);
    counts = placement.scatter(Combiner::addf, shares, toNumbers(destWins, wide, 1, 0));
  } else {
    // The destination is number 0. A loser is -1, the least signed and the largest unsigned number.
    bool isFirst = b.getTieRule() == TieRule::First;
    Value numbers = apply(b, placement.number(), [](ArrayRef<Scalar> x) {
      return x[0].apply<arith::AddIOp>(x[0].like(1));
    });
    Value candidates = keepWhere(b, updateWins, numbers, -1);
    Value winners = placement.scatter(isFirst ? Combiner::minu : Combiner::maxs, candidates,
                                      toNumbers(destWins, b.getIndexType(), 0, -1));
    updateWins = areEqual(b, numbers, placement.gather(winners));
    destWins = areEqual(b, winners, toNumbers(destWins, b.getIndexType(), 0, 0));
  }
  auto keepTangent = [&](Value wins, Value source) {
    return convertElements(b, keepWhere(b, wins, b.getTangentOrZero(source)), wide);
  };
  Value terms = keepTangent(updateWins, op.getUpdates());
  Value sum = placement.scatter(Combiner::addf, terms, keepTangent(destWins, op.getDest()));
  if (counts)
    sum = apply(b, {counts, sum}, [](ArrayRef<Scalar> x) {
      return x[1] * (1 / x[0].apply<arith::MaximumFOp>(x[0].like(1)));
    });
  b.setTangent(op, castTo(b, convertElements(b, sum, element), op.getType()));
  return success();
}

static void checkScatter(Operation *op, LinearityCheck &check) {
  if (getCombiner(op) == Combiner::assign || getCombiner(op) == Combiner::addf)
    requireLinearOperands(op, check);
  else
    llvm::for_each(op->getOperands(), [&](Value operand) { check.requireResidual(operand); });
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { check.requireResidual(use->get()); });
}

static LogicalResult transposeScatter(Operation *op, TransposeBuilder &b) {
  Value updates = op->getOperand(0), dest = op->getOperand(1);
  Value cotangent = b.getCotangent(op->getResult(0));
  bool assigns = getCombiner(op) == Combiner::assign;
  if (!assigns && !b.isLinear(updates)) {
    b.addCotangent(dest, cotangent);
    return success();
  }
  Sizes sizes = b.getSizes(updates);
  Placement placement(b, op, sizes);
  if (b.isLinear(updates)) {
    Value gathered = placement.gather(cotangent);
    if (assigns) {
      // Only positions that an update has are read, so the others need no value.
      Value numbers = placement.number();
      Sizes all = getSizes(b, cotangent);
      Value last = placement.scatter(Combiner::assign, numbers,
                                     createEmpty(b, getTensorType(all, b.getIndexType()), all));
      gathered = keepWhere(b, areEqual(b, numbers, placement.gather(last)), gathered);
    }
    b.addCotangent(updates, castTo(b, gathered, updates.getType()));
  }
  if (assigns && b.isLinear(dest))
    cotangent =
        placement.scatter(Combiner::assign, createZero(b, updates.getType(), sizes), cotangent);
  b.addCotangent(dest, cotangent);
  return success();
}

static LogicalResult batchScatter(Operation *op, BatchBuilder &b) {
  bool isCopied = true;
  Value updates = b.getBatched(op->getOperand(0)), destination = b.getBatched(op->getOperand(1));
  b.map(op->getResult(0),
        createScatter(b, getCombiner(op), updates, destination, [&](ValueRange indices) {
          FailureOr<SmallVector<Value>> position =
              copyForRow(b, op->getRegion(0).front(), indices.drop_front(), indices[0]);
          isCopied = succeeded(position);
          SmallVector<Value> all{indices[0]};
          llvm::append_range(all, position.value_or(SmallVector<Value>()));
          return all;
        }));
  return success(isCopied);
}

void ad::attachScatterRules(MLIRContext *context) {
  attachTo<addScatterFlows, ScatterAddOp, ScatterOp>(context);
  attachRule<decomposeScatter>(context);
  attachTo<applyToTangents, ScatterAddOp>(context);
  attachRule<differentiateScatter>(context);
  attachToOps<transposeScatter, checkScatter, ScatterAddOp, ScatterOp>(context);
  attachTo<batchScatter, ScatterAddOp, ScatterOp>(context);
}
