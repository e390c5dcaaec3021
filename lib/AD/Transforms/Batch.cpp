// Batches op by op.

#include "AD/Builders/Rows.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Batcher.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

SetVector<Value> ad::getInputs(Operation *op) {
  SetVector<Value> inputs(op->operand_begin(), op->operand_end());
  getUsedValuesDefinedAbove(op->getRegions(), inputs);
  return inputs;
}

Value Batcher::getBatched(Value value) {
  if (isBatched(value))
    return lookup(value);
  return repeat(*this, lookup(value), size, getBatchType(value.getType(), staticSize));
}

LogicalResult Batcher::emitBlock(Block &block) {
  Location outer = getLoc();
  for (Operation &op : block.without_terminator()) {
    setLoc(op.getLoc());
    if (failed(emitOp(&op)))
      return failure();
  }
  setLoc(outer);
  return success();
}

bool Batcher::prefersSelect(scf::IfOp branch) const {
  const DifferentiateOptions &options = derivation.program.options;
  return isBatched(branch.getCondition()) && options.strongZero && !options.trapsNaN() &&
         isCheapToSelect(branch);
}

LogicalResult Batcher::emitSelect(scf::IfOp branch) {
  if (failed(emitBlock(*branch.thenBlock())) || failed(emitBlock(*branch.elseBlock())))
    return failure();
  for (auto [result, then, otherwise] :
       llvm::zip_equal(branch.getResults(), branch.thenYield().getOperands(),
                       branch.elseYield().getOperands())) {
    Value first = getBatched(then), second = getBatched(otherwise);
    map(result,
        arith::SelectOp::create(*this, lookup(branch.getCondition()), first, second).getResult());
  }
  return success();
}

LogicalResult Batcher::emitOp(Operation *op) {
  SetVector<Value> inputs = getInputs(op);
  if (getReached(inputs.getArrayRef(), batched).empty() &&
      getReached(op->getResults(), batched).empty()) {
    copy(op);
    return success();
  }
  for (Value result : op->getResults()) {
    if (isBatched(result) && !isBatchable(result.getType())) {
      hasFailed = true;
      return emitError() << "cannot batch '" << op->getName() << "': no tensor can hold a batch "
                         << "of its results of type " << result.getType();
    }
  }
  if (auto branch = dyn_cast<scf::IfOp>(op); branch && prefersSelect(branch))
    return emitSelect(branch);
  if (isa<scf::ForOp, scf::WhileOp>(op) && prefersLoop(op)) {
    emitParallelLoop(op);
    return success();
  }
  // A rule emits into a block of its own, which is dropped if it gives up.
  Block scratch;
  InsertPoint place = saveInsertionPoint();
  setInsertionPointToEnd(&scratch);
  LogicalResult result = applyRule(op);
  restoreInsertionPoint(place);
  setLoc(op->getLoc());
  if (hasFailed)
    return failure();
  if (failed(result)) {
    scratch.clear();
    return emitLoop(op, inputs.getArrayRef());
  }
  place.getBlock()->getOperations().splice(place.getPoint(), scratch.getOperations());
  for (Value value : op->getResults())
    if (isBatched(value))
      map(value, castTo(*this, lookup(value), getEmittedType(value)));
  return success();
}

LogicalResult Batcher::applyRule(Operation *op) {
  if (isa<func::CallOp, CheckpointOp>(op))
    return emitCall(op);
  if (isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp, CustomTransposeOp>(op))
    return emitCustomCall(op);
  auto rule = dyn_cast<BatchRule>(op);
  return rule ? rule.batch(*this) : failure();
}

LogicalResult Batcher::emitCall(Operation *call) {
  func::FuncOp callee = derivation.calls.getCallee(call);
  Positions positions = getReached(call->getOperands(), batched);
  if (!callee.getBody().hasOneBlock() || positions.empty())
    return failure();
  func::FuncOp function = derivation.batch(callee, positions, staticSize);
  hasFailed |= !function;
  if (function)
    emitLike(call, lookup(call->getOperands()), function.getResultTypes())
        ->setAttr("callee", SymbolRefAttr::get(function));
  return success(!hasFailed);
}

Operation *Batcher::emitLike(Operation *call, ValueRange operands, TypeRange types) {
  Operation *emitted = OpBuilder::create(getLoc(), call->getName().getIdentifier(), operands, types,
                                         call->getAttrs());
  map(call->getResults(), emitted->getResults());
  return emitted;
}

LogicalResult Batcher::emitCustomCall(Operation *call) {
  SmallVector<std::pair<StringAttr, func::FuncOp>> functions;
  for (NamedAttribute attribute : call->getAttrs())
    if (auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
      functions.emplace_back(attribute.getName(), derivation.program.lookup(name));
  for (auto [name, function] : functions)
    if (function.getNumArguments() == 0 ||
        !llvm::all_of(join<Type>(function.getArgumentTypes(), function.getResultTypes()),
                      isBatchable))
      return failure();
  if (getReached(call->getResults(), batched).size() != call->getNumResults())
    return failure();
  SmallVector<Value> operands =
      llvm::map_to_vector(call->getOperands(), [&](Value operand) { return getBatched(operand); });
  Operation *emitted = emitLike(call, operands, getBatchTypes(call->getResultTypes()));
  for (auto [name, function] : functions) {
    func::FuncOp holder = derivation.program.createFunction(
        function, "batched", getBatchTypes(function.getArgumentTypes()), {});
    auto inner = ImplicitLocOpBuilder::atBlockEnd(getLoc(), &holder.front());
    SmallVector<int64_t> axes(function.getNumArguments());
    finishFunction(holder, BatchOp::create(inner, getBatchTypes(function.getResultTypes()),
                                           function.getName(), holder.getArguments(), axes)
                               .getResults());
    emitted->setAttr(name, SymbolRefAttr::get(holder));
  }
  return success();
}

SmallVector<Type> Batcher::getBatchTypes(TypeRange types) const {
  return llvm::map_to_vector(types,
                             [&](Type type) -> Type { return getBatchType(type, staticSize); });
}

func::FuncOp Derivation::batch(func::FuncOp function, const Positions &batched, int64_t size) {
  auto [entry, isNew] = batches.try_emplace({function, batched, {size}});
  if (!isNew)
    return entry->second;
  auto findBatched = [&](func::FuncOp copy) {
    return flows.findDependents(copy, batched, Flow::Any);
  };
  func::FuncOp source;
  if (function.getBody().hasOneBlock()) {
    source = decompose(function, findBatched, Purpose::Batch);
  } else {
    source = program.createFunction(function, "called", function.getArgumentTypes(), {});
    auto inner = ImplicitLocOpBuilder::atBlockEnd(function.getLoc(), &source.front());
    finishFunction(source,
                   func::CallOp::create(inner, function, source.getArguments()).getResults());
  }
  Batcher b(*this, source.getLoc(), findBatched(source), size);
  if (b.isBatched(nullptr)) {
    emitError(function.getLoc()) << "cannot batch '@" << program.getOriginalName(function)
                                 << "': it writes a batched value to memory; run --ad-raise first";
    return nullptr;
  }
  // A caller goes by the summary of the original, which may be coarser than the decomposed copy.
  Positions results =
      flows.getDependentResults(function.isExternal() ? source : function, batched, Flow::Any);
  SmallVector<Type> inputs(function.getArgumentTypes()), outputs(function.getResultTypes());
  for (int64_t position : batched)
    inputs[position] = getBatchType(inputs[position], size);
  for (int64_t position : results)
    outputs[position] = getBatchType(outputs[position], size);

  auto emitting = beginEmitting();
  func::FuncOp result = entry->second =
      program.createFunction(function, "batched", inputs, outputs);
  b.setInsertionPointToEnd(&result.front());
  b.map(source.getArguments(), result.getArguments());
  b.size = getSize(b, result.getArgument(batched.front()), 0);
  if (failed(b.emitFunction(source.front())))
    return entry->second = nullptr;
  ValueRange returned = source.front().back().getOperands();
  SmallVector<Value> values = b.lookup(returned);
  for (int64_t position : results)
    values[position] = b.getBatched(returned[position]);
  finish(result, values);
  return result;
}
