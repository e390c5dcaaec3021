// All that differentiation needs to know of the dialect.

#include "Dialect.h"

#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/IR/Rules.h"
#include "AD/IR/Types.h"
#include "AD/Tape/Residuals.h"
#include "AD/Tape/Stacks.h"

#include "mlir/Transforms/RegionUtils.h"

namespace toy {

// An op that is not linear needs only a JVP.
static LogicalResult differentiateSquare(SquareOp op, ad::JvpBuilder &b) {
  b.copy(op);
  if (Value dx = b.getTangent(op.getOperand(0))) {
    Value scaled = ad::ScaleOp::create(b, dx, b.lookup(op.getOperand(0)));
    b.setTangent(op.getResult(), DoubleOp::create(b, scaled));
  }
  return success();
}

// An op that a JVP applies to tangents also needs a transpose.
template <typename Transpose>
static LogicalResult transposeTo(Operation *op, ad::TransposeBuilder &b) {
  b.addCotangent(op->getOperand(0), Transpose::create(b, b.getCotangent(op->getResult(0))));
  return success();
}

// The type. With these five methods a pair can be summed, and saved by any loop or branch.
struct PairModel : ad::DifferentiableType::ExternalModel<PairModel, PairType> {
  Value createZero(Type pair, ImplicitLocOpBuilder &b) const {
    return PackOp::create(b, ad::createConstant(b, getStorageType(pair), 0));
  }
  Value createSum(Type, ImplicitLocOpBuilder &b, Value lhs, Value rhs) const {
    return AddOp::create(b, {lhs, rhs});
  }
  Type getStorageType(Type pair) const { return PairType::getTensorType(pair.getContext()); }
  Value toStorage(Type, ImplicitLocOpBuilder &b, Value pair) const {
    return UnpackOp::create(b, pair);
  }
  Value fromStorage(Type, ImplicitLocOpBuilder &b, Value tensor) const {
    return PackOp::create(b, tensor);
  }
};

static LogicalResult transposeAdd(Operation *op, ad::TransposeBuilder &b) {
  for (Value term : op->getOperands())
    b.addCotangent(term, b.getCotangent(op->getResult(0)));
  return success();
}

static LogicalResult differentiateMul(MulOp op, ad::JvpBuilder &b) {
  b.copy(op);
  Value sum;
  for (unsigned side : {0, 1})
    if (Value tangent = b.getTangent(op.getOperand(side)))
      sum = ad::createSum(b, sum, MulOp::create(b, {tangent, b.lookup(op.getOperand(1 - side))}));
  b.setTangent(op.getResult(), sum);
  return success();
}

static void checkMul(MulOp op, ad::LinearityCheck &check) {
  check.requireFactors(op.getOperand(0), op.getOperand(1));
}

static LogicalResult transposeMul(MulOp op, ad::TransposeBuilder &b) {
  unsigned side = b.isLinear(op.getOperand(1));
  Value factor = b.lookup(op.getOperand(1 - side));
  b.addCotangent(op.getOperand(side), MulOp::create(b, {b.getCotangent(op.getResult()), factor}));
  return success();
}

// The loop. It says how values flow through it, and has a rule for each of the three stages.
static void addLoopFlows(RepeatOp op, ad::FlowGraph &graph) {
  for (auto [init, carry, yielded, result] :
       llvm::zip_equal(op.getInits(), op.getCarries(), op.getYielded(), op.getResults())) {
    for (Value to : {carry, Value(result)}) {
      graph.addData(init, to);
      graph.addData(yielded, to);
    }
    graph.addControl(op.getCount(), result);
  }
}

namespace {

/// Some of the carries of a loop, at each place where they appear.
struct Carries {
  Carries(RepeatOp op, function_ref<bool(Value, Value)> keep) {
    for (auto [init, carry, next, result] :
         llvm::zip_equal(op.getInits(), op.getCarries(), op.getYielded(), op.getResults())) {
      if (!keep(carry, result))
        continue;
      inits.push_back(init);
      arguments.push_back(carry);
      yielded.push_back(next);
      results.push_back(result);
    }
  }
  SmallVector<Value> inits, arguments, yielded, results;
};

} // namespace

static SmallVector<Value> append(SmallVector<Value> values, ValueRange sources,
                                 function_ref<Value(Value)> convert) {
  llvm::append_range(values, llvm::map_range(sources, convert));
  return values;
}

/// One loop carries the values, and then the tangents of those that are active.
static LogicalResult differentiateLoop(RepeatOp op, ad::JvpBuilder &b) {
  Carries active(
      op, [&](Value carry, Value result) { return b.isActive(carry) || b.isActive(result); });
  auto getTangent = [&](Value value) { return b.getTangentOrZero(value); };
  auto map = [&](ValueRange primals, ValueRange varied, ValueRange values) {
    b.map(primals, values.take_front(primals.size()));
    for (auto [value, tangent] : llvm::zip_equal(varied, values.drop_front(primals.size())))
      b.setTangent(value, tangent);
  };
  RepeatOp loop = RepeatOp::create(b, b.lookup(op.getCount()),
                                   append(b.lookup(op.getInits()), active.inits, getTangent));
  b.setInsertionPointToEnd(&loop.getBody());
  b.map(op.getStep(), loop.getStep());
  map(op.getCarries(), active.arguments, loop.getCarries());
  if (failed(b.emitBlock(op.getBody())))
    return failure();
  YieldOp::create(b, append(b.lookup(op.getYielded()), active.yielded, getTangent));
  b.setInsertionPointAfter(loop);
  map(op.getResults(), active.results, loop.getResults());
  return success();
}

/// The primal loop writes a tape in each step, and the linear loop reads it.
static LogicalResult unzipLoop(RepeatOp op, ad::UnzipBuilder &b) {
  Carries terms(op, [&](Value, Value result) { return b.isLinear(result); });
  Carries others(op, [&](Value, Value result) { return !b.isLinear(result); });
  auto getTerm = [&](Value value) { return b.getLinearOrZero(value); };
  Value count = b.lookup(op.getCount());
  RepeatOp linear = RepeatOp::create(b.linear, count, append({}, terms.inits, getTerm));
  RepeatOp untaped = RepeatOp::create(b, count, b.lookup(others.inits));
  b.map(op.getStep(), untaped.getStep());
  b.map(others.arguments, untaped.getCarries());
  b.map(terms.arguments, linear.getCarries());
  b.setInsertionPointToEnd(&untaped.getBody());
  b.linear.setInsertionPointToEnd(&linear.getBody());
  if (failed(b.emitBlock(op.getBody())))
    return failure();
  YieldOp::create(b.linear, append({}, terms.yielded, getTerm));
  YieldOp::create(b, b.lookup(others.yielded));

  ad::Residuals residuals(untaped.getBody(), linear.getBody(), ad::Residuals::Scope::Loop,
                          untaped.getStep());
  if (failed(ad::verifyStackable(residuals.getSaved())))
    return failure();
  ad::LoopTape tape(untaped, residuals.getSaved());

  // Only now is it known what the tape holds, so a loop that also carries it takes over the body.
  b.setInsertionPoint(untaped);
  SmallVector<Value> inits(untaped.getInits()), stacks = tape.create(b, count);
  llvm::append_range(inits, stacks);
  RepeatOp primal = RepeatOp::create(b, count, inits);
  primal.getRegion().takeBody(untaped.getRegion());
  untaped.erase();
  for (Value &stack : stacks)
    stack = primal.getBody().addArgument(stack.getType(), b.getLoc());
  Operation *exit = &primal.getBody().back();
  b.setInsertionPoint(exit);
  exit->insertOperands(exit->getNumOperands(), tape.write(b, stacks, primal.getStep()));

  b.linear.setInsertionPointToStart(&linear.getBody());
  ValueRange written = primal.getResults().take_back(stacks.size());
  residuals.restore(b.linear, tape.read(b.linear, written, linear.getStep()), linear.getStep());
  b.setInsertionPointAfter(primal);
  b.linear.setInsertionPointAfter(linear);
  b.map(others.results, primal.getResults().drop_back(stacks.size()));
  b.map(terms.results, linear.getResults());
  return success();
}

static void checkLoop(RepeatOp op, ad::LinearityCheck &check) {
  Carries terms(op, [&](Value, Value result) { return check.isLinear(result); });
  check.requireTerms(terms.inits);
  check.requireTerms(terms.yielded);
}

/// Takes the steps backwards. It carries the cotangents of the carries, and then the sums of those
/// of the values that the body captures.
static LogicalResult transposeLoop(RepeatOp op, ad::TransposeBuilder &b) {
  SetVector<Value> captures;
  getUsedValuesDefinedAbove(op.getRegion(), captures);
  captures.remove_if([&](Value value) { return !b.isLinear(value); });
  auto getState = [&](ValueRange carries) {
    return append(append({}, carries, [&](Value v) { return b.getCotangentOrZero(v); }),
                  captures.getArrayRef(), [&](Value v) { return b.getSumOrZero(v); });
  };
  auto setState = [&](ValueRange carries, ValueRange state) {
    for (auto [capture, sum] : llvm::zip_equal(captures, state.drop_front(carries.size())))
      b.setCotangent(capture, sum);
    for (auto [carry, cotangent] : llvm::zip_first(carries, state))
      b.addCotangent(carry, cotangent);
  };
  Value count = b.lookup(op.getCount());
  RepeatOp loop = RepeatOp::create(b, count, getState(op.getResults()));
  b.setInsertionPointToEnd(&loop.getBody());
  b.map(op.getStep(), (ad::Index(b, count) - 1 - loop.getStep()).getValue());
  b.emitResiduals(op.getBody());
  setState(op.getYielded(), loop.getCarries());
  if (failed(b.emitTranspose(op.getBody())))
    return failure();
  YieldOp::create(b, getState(op.getCarries()));
  b.setInsertionPointAfter(loop);
  setState(op.getInits(), loop.getResults());
  return success();
}

/// The rules of an op that is linear in all its operands.
template <typename Op, auto Transpose>
static void attachLinearRules(MLIRContext *context) {
  RegisteredOperationName name = *RegisteredOperationName::lookup(Op::getOperationName(), context);
  ad::attachRule<ad::applyToTangents>(name);
  ad::attachRule<Transpose, ad::requireLinearOperands>(name);
}

void attachRules(MLIRContext *context, ToyDialect *) {
  ad::attachRule<differentiateSquare>(context);
  attachLinearRules<DoubleOp, transposeTo<DoubleOp>>(context);

  PairType::attachInterface<PairModel>(*context);
  attachLinearRules<PackOp, transposeTo<UnpackOp>>(context);
  attachLinearRules<UnpackOp, transposeTo<PackOp>>(context);
  attachLinearRules<AddOp, transposeAdd>(context);
  ad::attachRule<differentiateMul>(context);
  ad::attachRule<transposeMul, checkMul>(context);

  ad::attachRule<addLoopFlows>(context);
  ad::attachRule<differentiateLoop>(context);
  ad::attachRule<unzipLoop>(context);
  ad::attachRule<transposeLoop, checkLoop>(context);
}

} // namespace toy
