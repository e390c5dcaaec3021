// Splits a function into the part that is linear in some arguments, and the primal that it needs.

#include "AD/Analysis/Calls.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Tape/Packing.h"
#include "AD/Tape/Residuals.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

namespace mlir::ad {

class Unzipper final : public UnzipBuilder {
public:
  Unzipper(Derivation &derivation, func::FuncOp source, const Positions &arguments)
      : UnzipBuilder(source.getLoc()), derivation(derivation), source(source), arguments(arguments),
        linearity(derivation.flows, source, select(source.getArguments(), arguments)) {}

  bool isLinear(Value value) const override { return linearity.isLinear(value); }

  bool isRepeatable(Operation *op) const override {
    return derivation.calls.getEffects(op) != Effects::Any;
  }

  Value getLinearOrZero(Value value) override {
    if (isLinear(value))
      return lookup(value);
    Sizes sizes = getSizes(*this, lookup(value));
    return ZeroOp::create(linear, value.getType(), getDynamicSizes(*this, value.getType(), sizes));
  }

  LogicalResult emitBlock(Block &block) override {
    Location outer = getLoc();
    for (Operation &op : block.without_terminator()) {
      setLoc(op.getLoc());
      linear.setLoc(op.getLoc());
      if (failed(emitOp(&op)))
        return failure();
    }
    setLoc(outer);
    linear.setLoc(outer);
    return success();
  }

  /// Creates both functions, so that a recursive call can name them before they are complete.
  Unzipped declare(func::FuncOp original, const Positions &terms) {
    Positions dependent = derivation.flows.getDependentResults(original, arguments, Flow::Linear);
    std::set<int64_t> results(dependent.begin(), dependent.end());
    results.insert(terms.begin(), terms.end());
    Unzipped parts;
    parts.linearResults.assign(results.begin(), results.end());
    ArrayRef<Type> inputs = source.getArgumentTypes(), outputs = source.getResultTypes();
    SmallVector<Type> primalInputs = select(inputs, getOthers(arguments, inputs.size()));
    SmallVector<Type> primalOutputs =
        select(outputs, getOthers(parts.linearResults, outputs.size()));
    SmallVector<Type> linearInputs = select(inputs, arguments);
    if (derivation.calls.isRecursive(original))
      packedElements = findElementTypes();
    for (Type element : packedElements) {
      linearInputs.insert(linearInputs.begin() + parts.residuals.size(),
                          RankedTensorType::get(ShapedType::kDynamic, element));
      parts.residuals.push_back(primalInputs.size() + primalOutputs.size());
      primalOutputs.push_back(linearInputs[parts.residuals.size() - 1]);
    }
    parts.primal = derivation.program.createFunction(source, "primal", primalInputs, primalOutputs);
    parts.linear = derivation.program.createFunction(source, "linear", linearInputs,
                                                     select(outputs, parts.linearResults));
    derivation.unzipped.insert(parts.linear);
    return parts;
  }

  LogicalResult define(Unzipped &parts) {
    Operation *exit = &source.front().back();
    SmallVector<Value> terms = select(exit->getOperands(), parts.linearResults);
    if (failed(linearity.verifyTerms(exit, terms)))
      return failure();
    map(select(source.getArguments(), getOthers(arguments, source.getNumArguments())),
        parts.primal.getArguments());
    map(select(source.getArguments(), arguments),
        parts.linear.getArguments().take_back(arguments.size()));
    setInsertionPointToEnd(&parts.primal.front());
    linear.setInsertionPointToEnd(&parts.linear.front());
    if (failed(emitBlock(source.front())))
      return failure();
    SmallVector<Value> results =
        lookup(select(exit->getOperands(), getOthers(parts.linearResults, exit->getNumOperands())));
    for (Value &term : terms)
      term = getLinearOrZero(term);
    if (!packedElements.empty())
      return packResiduals(parts, results, terms);
    passResiduals(parts, results, terms);
    return success();
  }

private:
  /// The element types that a residual of the function, or of any that it calls, may have.
  SmallVector<Type> findElementTypes() {
    SetVector<Type> elements;
    elements.insert(getIndexType());
    SetVector<Operation *> reached;
    reached.insert(source);
    for (size_t next = 0; next < reached.size(); ++next) {
      reached[next]->walk([&](Operation *op) {
        for (Type type : op->getOperandTypes())
          if (isBatchable(type) && isBatchable(getElementTypeOrSelf(type)))
            elements.insert(getElementTypeOrSelf(type));
        if (func::FuncOp callee = derivation.calls.getCallee(op))
          reached.insert(callee);
      });
    }
    return elements.takeVector();
  }

  LogicalResult packResiduals(Unzipped &parts, SmallVector<Value> results, ValueRange terms) {
    Block &body = parts.linear.front();
    derivation.finish(parts.linear, terms);
    Residuals residuals(parts.primal.front(), body, Residuals::Scope::Function);
    ValueRange saved = residuals.getSaved();
    for (Value value : saved)
      if (!isBatchable(value.getType()) ||
          !llvm::is_contained(packedElements, getElementTypeOrSelf(value)))
        return mlir::emitError(value.getLoc()) << "reverse mode cannot keep this value of type "
                                               << value.getType() << " across a recursive call";
    llvm::append_range(results, pack(*this, saved, packedElements));
    linear.setInsertionPointToStart(&body);
    residuals.restore(linear, unpack(linear, body.getArguments().take_front(packedElements.size()),
                                     saved.getTypes()));
    derivation.finish(parts.primal, results);
    return success();
  }

  /// The caller has the arguments and the results anyway, so only other residuals are returned.
  void passResiduals(Unzipped &parts, SmallVector<Value> results, ValueRange terms) {
    Block &primal = parts.primal.front(), &body = parts.linear.front();
    derivation.finish(parts.linear, terms);
    Residuals residuals(primal, body, Residuals::Scope::Function);
    DenseMap<Value, int64_t> places;
    for (auto [place, value] : llvm::enumerate(join<Value>(primal.getArguments(), results)))
      places.try_emplace(value, place);
    SmallVector<Value> restored;
    for (Value saved : residuals.getSaved()) {
      auto [place, isNew] = places.try_emplace(saved, primal.getNumArguments() + results.size());
      if (isNew)
        results.push_back(saved);
      parts.residuals.push_back(place->second);
      restored.push_back(body.insertArgument(restored.size(), saved.getType(), saved.getLoc()));
    }
    linear.setInsertionPointToStart(&body);
    residuals.restore(linear, restored);
    parts.linear.setType(getFunctionType(body.getArgumentTypes(), parts.linear.getResultTypes()));
    derivation.finish(parts.primal, results);
  }

  LogicalResult emitOp(Operation *op) {
    if (!linearity.touches(op)) {
      copy(op);
      return success();
    }
    if (isa<func::CallOp, CheckpointOp>(op))
      return emitCall(op);
    if (auto rule = dyn_cast<UnzipRule>(op))
      return rule.unzip(*this);
    SmallVector<Value> primals(op->getNumResults());
    if (linearity.isMixed(op)) {
      IRMapping zeros;
      if (failed(mapLinearInputsToZeros(op, zeros)))
        return failure();
      primals = clone(*op, zeros)->getResults();
    }
    {
      InsertionGuard guard(*this);
      restoreInsertionPoint(linear.saveInsertionPoint());
      copy(op);
    }
    for (auto [result, primal] : llvm::zip_equal(op->getResults(), primals))
      if (!isLinear(result))
        map(result, primal);
    return success();
  }

  FailureOr<Sizes> getSizesOfLinear(Value value) {
    return getLinearSizes(*this, value, linearity, [&](Value known) { return lookup(known); });
  }

  LogicalResult mapLinearInputsToZeros(Operation *op, IRMapping &zeros) {
    SetVector<Value> inputs(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    for (Value input : inputs) {
      FailureOr<Sizes> sizes = isLinear(input) ? getSizesOfLinear(input) : Sizes();
      if (failed(sizes))
        return failure();
      zeros.map(input,
                isLinear(input) ? createZero(*this, input.getType(), *sizes) : lookup(input));
    }
    return success();
  }

  LogicalResult emitCall(Operation *call) {
    func::FuncOp callee = derivation.calls.getCallee(call);
    Positions positions = linearity.getLinear(call->getOperands());
    SmallVector<Value> operands = lookup(call->getOperands());
    if (!derivation.hasResidualSizes(callee, positions)) {
      for (Value operand : select(call->getOperands(), positions)) {
        FailureOr<Sizes> sizes = getSizesOfLinear(operand);
        if (failed(sizes))
          return failure();
        llvm::append_range(operands, getDynamicSizes(*this, operand.getType(), *sizes));
      }
      callee = derivation.addResidualSizes(callee, positions);
      if (!callee)
        return failure();
    }
    std::optional<Unzipped> parts = derivation.unzip(callee, positions);
    if (!parts)
      return failure();
    SmallVector<Value> primals = select(operands, getOthers(positions, operands.size()));
    SmallVector<Value> tangents = select(operands, positions);
    Positions others = getOthers(parts->linearResults, call->getNumResults());
    // A checkpoint on a recursive call is taped, since its primal cannot be copied yet.
    bool isComplete = !derivation.calls.isRecursive(callee);
    ValueRange primalResults, linearResults;
    if (isa<CheckpointOp>(call) && isComplete && isRepeatable(call)) {
      primalResults = callCheckpoint(*this, dropResiduals(*parts, others.size()), primals, false);
      linearResults = callCheckpoint(linear, derivation.recompute(*parts),
                                     join<Value>(primals, tangents), true);
    } else {
      auto primalCall = func::CallOp::create(*this, parts->primal, primals);
      primalResults = primalCall.getResults().take_front(others.size());
      linearResults = func::CallOp::create(linear, parts->linear,
                                           join<Value>(parts->getResiduals(primalCall), tangents))
                          .getResults();
    }
    map(select(call->getResults(), others), primalResults);
    map(select(call->getResults(), parts->linearResults), linearResults);
    return success();
  }

  static ValueRange callCheckpoint(ImplicitLocOpBuilder &b, func::FuncOp callee,
                                   ValueRange operands, bool repeats) {
    return CheckpointOp::create(b, callee.getResultTypes(), callee.getName(), operands, repeats)
        .getResults();
  }

  func::FuncOp dropResiduals(const Unzipped &parts, size_t results) {
    func::FuncOp primal = derivation.program.cloneFunction(parts.primal, "primal");
    SmallVector<Value> kept(primal.front().back().getOperands().take_front(results));
    primal.front().back().erase();
    derivation.finish(primal, kept);
    return primal;
  }

  Derivation &derivation;
  func::FuncOp source;
  Positions arguments;
  Linearity linearity;
  /// Empty unless the function is recursive.
  SmallVector<Type> packedElements;
};

} // namespace mlir::ad

std::optional<Unzipped> Derivation::unzip(func::FuncOp function, const Positions &linear,
                                          const Positions &terms) {
  if (auto found = unzips.find({function, linear, terms}); found != unzips.end())
    return found->second;
  auto emitting = beginEmitting();
  func::FuncOp source = decomposeLinear(function, linear);
  if (!source)
    return std::nullopt;
  Unzipper unzipper(*this, source, linear);
  Unzipped &parts = unzips[{function, linear, terms}] = unzipper.declare(function, terms);
  if (succeeded(unzipper.define(parts)))
    return parts;
  emitted.clear();
  return std::nullopt;
}

func::FuncOp Derivation::recompute(Unzipped parts) {
  ArrayRef<Type> tangents = parts.linear.getArgumentTypes().drop_front(parts.residuals.size());
  func::FuncOp function = program.createFunction(
      parts.primal, "recomputed", join<Type>(parts.primal.getArgumentTypes(), tangents), {});
  auto b = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &function.front());
  ValueRange arguments = function.getArguments();
  auto primalCall = func::CallOp::create(b, parts.primal, arguments.drop_back(tangents.size()));
  SmallVector<Value> operands =
      join<Value>(parts.getResiduals(primalCall), arguments.take_back(tangents.size()));
  finishFunction(function, func::CallOp::create(b, parts.linear, operands).getResults());
  unzipped.insert(function);
  return function;
}
