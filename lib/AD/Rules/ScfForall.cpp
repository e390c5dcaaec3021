// `scf.forall`. Its linear part runs the primal of an iteration again, so a tape never leaves the
// iteration that reads it.

#include "AD/Analysis/Parallel.h"
#include "AD/Builders/Forall.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Values.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"
#include "AD/Rules/Scf.h"

using namespace mlir;
using namespace mlir::ad;

/// Null if nothing is written. The loop is decomposed, so there is no more than one.
static tensor::ParallelInsertSliceOp getInsert(scf::ForallOp op, OpResult result) {
  auto inserts = getInserts(op, result.getResultNumber());
  return inserts.empty() ? nullptr : inserts.front();
}

static Value getInit(scf::ForallOp op, OpResult result) {
  return op.getOutputs()[result.getResultNumber()];
}

static Part lookupPart(RuleBuilder &b, Operation *op) {
  Part part(op);
  for (Sizes *list : {&part.offsets, &part.sizes, &part.strides})
    *list = lookup(b, *list);
  return part;
}

/// A loop that takes the same steps, in `builder`. Maps the counters.
static ForallBuilder beginLike(RuleBuilder &b, ImplicitLocOpBuilder &builder, scf::ForallOp op) {
  ForallBuilder loop(builder, lookup(b, op.getMixedLowerBound()),
                     lookup(b, op.getMixedUpperBound()), lookup(b, op.getMixedStep()));
  b.map(op.getInductionVars(), loop.getCounters());
  return loop;
}

/// Adds a result that is made as `result` is, from what `get` gives for its init and its slices.
static void addLike(RuleBuilder &b, ForallBuilder &loop, scf::ForallOp op, OpResult result,
                    Value init, function_ref<Value(Value)> get) {
  tensor::ParallelInsertSliceOp insert = getInsert(op, result);
  if (!insert)
    return loop.insert(nullptr, init, {}, {}, {});
  Part part = lookupPart(b, insert);
  loop.insert(get(insert.getSource()), init, part.offsets, part.sizes, part.strides);
}

static void addForallFlows(scf::ForallOp op, FlowGraph &graph) {
  for (Value bound : op->getOperands().drop_back(op.getNumResults())) {
    for (Value counter : op.getInductionVars())
      graph.addControl(bound, counter);
    for (Value result : op.getResults())
      graph.addControl(bound, result);
  }
  for (auto [init, shared, result] :
       llvm::zip_equal(op.getOutputs(), op.getRegionIterArgs(), op.getResults())) {
    graph.addData(init, shared);
    graph.addData(init, result);
    for (auto insert : getInserts(op, result.getResultNumber())) {
      graph.addData(insert.getSource(), result);
      for (Value index : insert->getOperands().drop_front(2))
        graph.addControl(index, result);
    }
  }
}

static LogicalResult differentiateForall(scf::ForallOp op, JvpBuilder &b) {
  SmallVector<OpResult> active =
      llvm::filter_to_vector(op.getResults(), [&](Value result) { return b.isActive(result); });
  SmallVector<Value> inits = llvm::map_to_vector(active, [&](OpResult result) {
    Value init = getInit(op, result);
    return init.getDefiningOp<tensor::EmptyOp>() ? b.lookup(init) : b.getTangentOrZero(init);
  });
  ForallBuilder loop = beginLike(b, b, op);
  if (failed(b.emitBlock(*op.getBody())))
    return failure();
  for (OpResult result : op.getResults())
    addLike(b, loop, op, result, b.lookup(getInit(op, result)),
            [&](Value part) { return b.lookup(part); });
  for (auto [result, init] : llvm::zip_equal(active, inits))
    addLike(b, loop, op, result, init, [&](Value part) { return b.getTangentOrZero(part); });
  SmallVector<Value> results = loop.finish();
  b.map(op.getResults(), ArrayRef(results).drop_back(active.size()));
  for (auto [result, tangent] : llvm::zip_equal(active, ArrayRef(results).take_back(active.size())))
    b.setTangent(result, tangent);
  return success();
}

static LogicalResult unzipForall(scf::ForallOp op, UnzipBuilder &b) {
  // A loop with no linear result is not decomposed, and its linear ops are dead.
  for (auto [position, shared] : llvm::enumerate(op.getRegionIterArgs()))
    if (shared.getNumUses() > std::min<size_t>(getInserts(op, position).size(), 1))
      return b.emitError() << "this 'scf.forall' uses linear values, but has no linear result";
  auto emitPart = [&](bool isLinear) {
    SmallVector<OpResult> own = llvm::filter_to_vector(
        op.getResults(), [&](Value result) { return b.isLinear(result) == isLinear; });
    auto get = [&](Value value) { return isLinear ? b.getLinearOrZero(value) : b.lookup(value); };
    SmallVector<Value> inits =
        llvm::map_to_vector(own, [&](OpResult result) { return get(getInit(op, result)); });
    // The primal loop has no use for the linear ops.
    Block unused;
    ImplicitLocOpBuilder &outer = isLinear ? b.linear : b, &other = isLinear ? b : b.linear;
    OpBuilder::InsertionGuard guard(other);
    ForallBuilder loop = beginLike(b, outer, op);
    other.setInsertionPointToEnd(isLinear ? outer.getInsertionBlock() : &unused);
    if (failed(b.emitBlock(*op.getBody())))
      return failure();
    for (auto [result, init] : llvm::zip_equal(own, inits))
      addLike(b, loop, op, result, init, get);
    unused.clear();
    for (auto [result, emitted] : llvm::zip_equal(own, loop.finish()))
      b.map(result, emitted);
    return success();
  };
  return success(succeeded(emitPart(false)) && succeeded(emitPart(true)));
}

static void checkForall(scf::ForallOp op, LinearityCheck &check) {
  for (OpResult result : op.getResults()) {
    if (!check.isLinear(result))
      continue;
    check.requireTerms(getInit(op, result));
    for (auto insert : getInserts(op, result.getResultNumber()))
      check.requireTerms(insert.getSource());
  }
}

namespace {

/// No two iterations may write to one element. So the cotangent of a part that only one iteration
/// reads is added in place, and any other leaves the loop in a row of its own, to be added later.
class ForallTransposer {
public:
  ForallTransposer(scf::ForallOp op, TransposeBuilder &b) : op(op), b(b) {}

  LogicalResult transpose() {
    SmallVector<Value> captures = getLinearCaptures(b, op);
    for (Value capture : captures) {
      sums[capture] = b.getSum(capture);
      b.setCotangent(capture, nullptr);
    }
    ForallBuilder loop = beginLike(b, b, op);
    b.emitResiduals(*op.getBody());
    for (OpResult result : op.getResults())
      seed(loop, result);
    auto isLeaf = [&](Operation *nested) {
      return nested->getNumOperands() > 0 && sums.contains(nested->getOperand(0)) &&
             isSeparableRead(op, nested->getOpOperand(0));
    };
    if (failed(b.emitTranspose(*op.getBody(), isLeaf)))
      return failure();
    SmallVector<Operation *> scattered;
    DenseSet<Value> updated;
    for (Operation &read : *op.getBody()) {
      if (!isLeaf(&read) || !b.getCotangent(read.getResult(0)))
        continue;
      if (Part(&read).isExclusive(op) && updated.insert(read.getOperand(0)).second)
        addInPlace(loop, &read);
      else
        scattered.push_back(&read);
    }
    for (Operation *read : scattered)
      scatterLater(loop, read);
    for (Value capture : captures)
      if (Value term = b.getSum(capture))
        sumLater(loop, capture, term);

    SmallVector<Value> results = loop.finish();
    remaining = results;
    for (const std::function<void()> &step : afterLoop)
      step();
    for (Value capture : captures)
      b.setCotangent(capture, sums[capture]);
    for (auto [init, cotangent] : ofInits)
      b.addCotangent(init, cotangent);
    return success();
  }

private:
  Value takeResult() { return remaining.consume_front(); }

  Value extract(const Part &part, Value tensor, ShapedType like) {
    return tensor::ExtractSliceOp::create(
        b, RankedTensorType::get(like.getShape(), getElementTypeOrSelf(tensor)), tensor,
        part.offsets, part.sizes, part.strides);
  }

  /// Each slice of a result has its cotangent from the result's, and the init has the rest.
  void seed(ForallBuilder &loop, OpResult result) {
    Value cotangent = b.isLinear(result) ? b.getCotangent(result) : nullptr;
    if (!cotangent)
      return;
    Value slice;
    if (tensor::ParallelInsertSliceOp insert = getInsert(op, result)) {
      slice = extract(lookupPart(b, insert), cotangent, insert.getSourceType());
      b.addCotangent(insert.getSource(), slice);
    }
    Value init = getInit(op, result);
    if (!b.isLinear(init))
      return;
    addLike(b, loop, op, result, cotangent, [&](Value) { return createZeroLike(b, slice); });
    afterLoop.emplace_back([=, this] { ofInits.emplace_back(init, takeResult()); });
  }

  Value getTerm(Operation *read) {
    return convertElements(b, b.getCotangent(read->getResult(0)),
                           b.getSumElement(read->getOperand(0)));
  }

  /// Whether the iterations read each element of the tensor, row by row.
  bool coversTensor(ForallBuilder &loop, const Part &part, const Sizes &shape) {
    size_t rank = loop.getCounters().size();
    return op.isNormalized() && rank <= shape.size() &&
           llvm::all_of(llvm::seq(shape.size()), [&](size_t dim) {
             return dim < rank ? part.offsets[dim] == OpFoldResult(loop.getCounters()[dim]) &&
                                     isEqualConstantIntOrValue(loop.getCounts()[dim], shape[dim])
                               : isEqualConstantIntOrValue(part.sizes[dim], shape[dim]) &&
                                     isOneInteger(part.strides[dim]);
           });
  }

  void addInPlace(ForallBuilder &loop, Operation *read) {
    Value capture = read->getOperand(0), old = sums[capture], term = getTerm(read);
    Type element = b.getSumElement(capture);
    Part part = lookupPart(b, read);
    if (isa<tensor::ExtractOp>(read))
      term = tensor::FromElementsOp::create(b, getTensorType(part.sizes, element), term);
    Value whole = old ? old : loop.outside([&] {
      Sizes shape = b.getSizes(capture);
      Type type = cast<ShapedType>(capture.getType()).clone(element);
      return coversTensor(loop, part, shape) ? createEmpty(b, type, shape)
                                             : createZero(b, type, shape);
    });
    if (old)
      term = createSum(b, extract(part, old, cast<ShapedType>(term.getType())), term);
    loop.insert(term, whole, part.offsets, part.sizes, part.strides);
    afterLoop.emplace_back([=, this] { sums[capture] = takeResult(); });
  }

  void scatterLater(ForallBuilder &loop, Operation *read) {
    Value capture = read->getOperand(0);
    Part part = lookupPart(b, read);
    loop.stack(getTerm(read));
    // Values of the loop's body do not outlast `finish`, so only what is constant is kept.
    auto offsets = llvm::map_to_vector(part.offsets, [&](OpFoldResult offset) {
      std::optional<int64_t> known = getConstantIntValue(offset);
      if (!known)
        loop.stack(cast<Value>(offset));
      return known;
    });
    afterLoop.emplace_back([=, this] {
      Value terms = takeResult();
      b.setCotangent(capture, sums[capture]);
      sums[capture] = createScatterAdd(b, terms, b.getSumOrZero(capture), [&](ValueRange at) {
        SmallVector<Value> position;
        size_t next = op.getRank();
        for (auto [dim, known, stride] : llvm::enumerate(offsets, part.strides)) {
          Index first = known ? Index(b, *known)
                              : Index(b, Value(tensor::ExtractOp::create(
                                             b, takeResult(), at.take_front(op.getRank()))));
          position.push_back(
              (part.dropped[dim] ? first : Index(b, at[next++]) * stride + first).getValue());
        }
        return position;
      });
    });
  }

  void sumLater(ForallBuilder &loop, Value capture, Value term) {
    loop.stack(term);
    afterLoop.emplace_back([=, this] {
      Value terms = takeResult();
      Sizes shape = getSizes(b, terms), own(shape.begin() + op.getRank(), shape.end());
      GenericBuilder nest(b, shape);
      AffineMap all = nest.getIdentity();
      Value total = nest.accumulate(nest.read(terms, all),
                                    {nullptr, getTensorType(own, getElementTypeOrSelf(terms)), own},
                                    all.getSliceMap(op.getRank(), own.size()));
      if (!isa<TensorType>(capture.getType()))
        total = tensor::ExtractOp::create(b, total, ValueRange());
      sums[capture] = createSum(b, sums[capture], total);
    });
  }

  scf::ForallOp op;
  TransposeBuilder &b;
  /// The cotangents of the captures, apart from the terms of the current iteration.
  DenseMap<Value, Value> sums;
  /// Each takes the results of the loop that it has asked for.
  std::vector<std::function<void()>> afterLoop;
  ArrayRef<Value> remaining;
  SmallVector<std::pair<Value, Value>> ofInits;
};

} // namespace

static LogicalResult transposeForall(scf::ForallOp op, TransposeBuilder &b) {
  return ForallTransposer(op, b).transpose();
}

void ad::attachScfForallRules(MLIRContext *context) {
  attachRule<addForallFlows>(context);
  attachRule<differentiateForall>(context);
  attachRule<unzipForall>(context);
  attachRule<transposeForall, checkForall>(context);
}
