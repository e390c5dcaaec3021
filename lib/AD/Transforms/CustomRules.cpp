// The derivatives of calls that carry their own rule.

#include "AD/Builders/Scalars.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Derivation.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

/// A rule's function, ready to be called from derived code. Null after an error.
static func::FuncOp getRule(Program &program, FlatSymbolRefAttr name) {
  func::FuncOp rule = program.lookup(name);
  return succeeded(program.prepareRule(rule)) ? rule : nullptr;
}

static SmallVector<Value> getTangents(JvpBuilder &b, ValueRange operands, ArrayRef<int64_t> wrt) {
  return llvm::map_to_vector(wrt, [&](int64_t i) { return b.getTangentOrZero(operands[i]); });
}

static void setTangents(JvpBuilder &b, Operation *op, ValueRange tangents) {
  for (auto [position, tangent] : llvm::zip_equal(getFloats(op->getResultTypes()), tangents))
    b.setTangent(op->getResult(position), tangent);
}

template <typename Custom>
static Positions getActiveOutsideWrt(Custom op, JvpBuilder &b) {
  return llvm::filter_to_vector(getOthers(op.getWrt(), op.getNumOperands()), [&](int64_t position) {
    return b.getTangent(op.getOperand(position)) != nullptr;
  });
}

template <typename Custom>
static LogicalResult checkWrt(Program &program, Custom op, JvpBuilder &b) {
  Positions outside = getActiveOutsideWrt(op, b);
  if (outside.empty())
    return success();
  return b.emitError() << "cannot differentiate the call to '@"
                       << program.getOriginalName(program.lookup(op.getCalleeAttr()))
                       << "' in operand " << outside.front()
                       << ", which its custom rule does not cover; add it to 'wrt', or pass it "
                          "through 'ad.stop_gradient'";
}

static LogicalResult emitRule(Derivation &derivation, CustomJvpOp op, JvpBuilder &b) {
  func::FuncOp rule = getRule(derivation.program, op.getRuleAttr());
  if (!rule || failed(checkWrt(derivation.program, op, b)))
    return failure();
  SmallVector<Value> tangents = getTangents(b, op.getInputs(), op.getWrt());
  ValueRange values =
      func::CallOp::create(b, rule, join<Value>(b.lookup(op.getInputs()), tangents)).getResults();
  b.map(op.getResults(), values.take_front(op.getNumResults()));
  tangents = values.drop_front(op.getNumResults());
  for (Value &tangent : tangents)
    if (isZeroAcrossCalls(derivation.flows, tangent, Flow::Derivative))
      tangent = nullptr;
  setTangents(b, op, tangents);
  return success();
}

static LogicalResult emitRule(Derivation &derivation, CustomPartialsOp op, JvpBuilder &b) {
  func::FuncOp rule = getRule(derivation.program, op.getRuleAttr());
  if (!rule || failed(checkWrt(derivation.program, op, b)))
    return failure();
  b.copy(op);
  ValueRange partials = func::CallOp::create(b, rule, b.lookup(op.getInputs())).getResults();
  Value sum;
  for (auto [position, partial] : llvm::zip_equal(op.getWrt(), partials)) {
    Value tangent = b.getTangent(op.getOperand(position));
    if (!tangent)
      continue;
    auto scale = [&](ValueRange elements) -> SmallVector<Value> {
      return {(Tangent(b, elements[0]) * Scalar(b, elements[1])).getValue()};
    };
    sum = createSum(b, sum, mapElements(b, {tangent, partial}, tangent.getType(), scale).front());
  }
  b.setTangent(op.getResult(0), sum);
  return success();
}

// The tangent is a linear function whose transpose is the user's `backward`. Its own body asks for
// the transpose of that, a request that is resolved only if forward mode comes to run it.
static LogicalResult emitRule(Derivation &derivation, CustomVjpOp op, JvpBuilder &b) {
  Program &program = derivation.program;
  func::FuncOp forward = getRule(program, op.getForwardAttr());
  if (!forward || failed(checkWrt(program, op, b)))
    return failure();
  ValueRange values = func::CallOp::create(b, forward, b.lookup(op.getInputs())).getResults();
  b.map(op.getResults(), values.take_front(op.getNumResults()));
  SmallVector<Value> residuals(values.drop_front(op.getNumResults()));
  size_t userResiduals = residuals.size();
  SmallVector<Value> floats = select(values, getFloats(op.getResultTypes()));
  for (Value result : floats)
    llvm::append_range(residuals, getDynamicSizes(b, result.getType(), getSizes(b, result)));
  SmallVector<Value> tangents = getTangents(b, op.getInputs(), op.getWrt());
  SmallVector<Value> operands = join<Value>(residuals, tangents);
  TypeRange resultTypes = ValueRange(floats).getTypes();

  func::FuncOp backward = program.lookup(op.getBackwardAttr());
  func::FuncOp linear =
      program.createFunction(backward, "transposed", ValueRange(operands).getTypes(), {});
  auto inner = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), &linear.front());
  Positions cotangents =
      llvm::to_vector(llvm::seq<int64_t>(userResiduals, backward.getNumArguments()));
  finishFunction(linear, TransposeOp::create(inner, resultTypes, backward.getName(),
                                             linear.getArguments(), cotangents)
                             .getResults());

  func::FuncOp rule = program.createFunction(
      backward, "rule", join<Type>(ValueRange(residuals).getTypes(), resultTypes), {});
  inner.setInsertionPointToEnd(&rule.front());
  finishFunction(rule,
                 func::CallOp::create(inner, backward,
                                      join<Value>(rule.getArguments().take_front(userResiduals),
                                                  rule.getArguments().take_back(floats.size())))
                     .getResults());

  Positions wrt = llvm::to_vector(llvm::seq<int64_t>(residuals.size(), operands.size()));
  setTangents(
      b, op,
      CustomTransposeOp::create(b, resultTypes, linear.getName(), operands, wrt, rule.getName())
          .getResults());
  return success();
}

static LogicalResult emitRule(Derivation &derivation, CustomTransposeOp op, JvpBuilder &b) {
  b.copy(op);
  SmallVector<Value> primals = b.lookup(op.getInputs());
  // Each term is set as the tangent, which states its sizes: no op tells those of a call.
  auto addTerms = [&](ValueRange terms) {
    for (auto [result, term] : llvm::zip_equal(op.getResults(), terms)) {
      Value earlier = b.getTangent(result);
      b.setTangent(result, term);
      if (earlier)
        b.setTangent(result, createSum(b, earlier, b.getTangent(result)));
    }
  };
  if (llvm::any_of(op.getWrt(), [&](int64_t i) { return b.getTangent(op.getOperand(i)); }))
    addTerms(b.copyWith(op, join<Value>(ArrayRef(primals).drop_back(op.getWrt().size()),
                                        getTangents(b, op.getInputs(), op.getWrt())))
                 ->getResults());
  if (Positions others = getActiveOutsideWrt(op, b); !others.empty()) {
    func::FuncOp callee = getRule(derivation.program, op.getCalleeAttr());
    func::FuncOp derivative =
        callee ? derivation.jvp(callee, others, getFloats(op.getResultTypes())) : nullptr;
    if (!derivative)
      return failure();
    auto call = func::CallOp::create(b, derivative,
                                     join<Value>(primals, getTangents(b, op.getInputs(), others)));
    addTerms(call.getResults().take_back(op.getNumResults()));
  }
  return success();
}

LogicalResult ad::emitCustomJvp(Derivation &derivation, Operation *op, JvpBuilder &builder) {
  return llvm::TypeSwitch<Operation *, LogicalResult>(op)
      .Case<CustomJvpOp, CustomVjpOp, CustomPartialsOp, CustomTransposeOp>(
          [&](auto custom) { return emitRule(derivation, custom, builder); });
}

LogicalResult ad::emitCustomTranspose(Derivation &derivation, CustomTransposeOp op,
                                      TransposeBuilder &b) {
  SmallVector<Value> operands = b.lookup(op.getInputs().drop_back(op.getWrt().size()));
  Positions wrt;
  for (Value result : op.getResults()) {
    wrt.push_back(operands.size());
    operands.push_back(b.getCotangentOrZero(result));
  }
  // A rule with a body is differentiated like any function. One without is known only to be linear.
  func::FuncOp rule = derivation.program.lookup(op.getRuleAttr());
  Operation *call = rule.isExternal()
                        ? CustomTransposeOp::create(b, rule.getResultTypes(), rule.getName(),
                                                    operands, wrt, op.getCallee())
                        : func::CallOp::create(b, rule, operands).getOperation();
  for (auto [position, cotangent] : llvm::zip_equal(op.getWrt(), call->getResults()))
    b.addCotangent(op.getOperand(position), cotangent);
  return success();
}
