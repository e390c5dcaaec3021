// Applies a function to a whole batch: each op by its rule, or else in a loop over the batch.

#include "AD/Analysis/Calls.h"
#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Forall.h"
#include "AD/Builders/Rows.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/BatchPlan.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

class Batcher final : public BatchBuilder {
public:
  Batcher(Derivation &derivation, Location location, Reached batched, int64_t staticSize)
      : BatchBuilder(location), derivation(derivation), batched(std::move(batched)),
        staticSize(staticSize), plan(derivation.flows, derivation.calls, staticSize) {}

  bool isBatched(Value value) const override { return batched.contains(value); }
  OpFoldResult getBatchSize() const override { return size; }

  Type getEmittedType(Value value) const override {
    return isBatched(value) ? getBatchType(value.getType(), staticSize) : value.getType();
  }

  Value getBatched(Value value) override {
    if (isBatched(value))
      return lookup(value);
    return repeat(*this, lookup(value), size, getBatchType(value.getType(), staticSize));
  }

  LogicalResult emitBlock(Block &block) override {
    Location outer = getLoc();
    for (Operation &op : block.without_terminator()) {
      setLoc(op.getLoc());
      if (failed(emitOp(&op)))
        return failure();
    }
    setLoc(outer);
    return success();
  }

  /// Runs a function's body as one parallel loop, if that is best. A tape then stays in the
  /// iteration that makes it, and may have another length in each.
  LogicalResult emitFunction(Block &body) {
    SmallVector<Operation *> inside, outside;
    DenseSet<Operation *> isInside;
    for (Operation &op : body.without_terminator()) {
      bool depends = !getReached(op.getResults(), batched).empty() ||
                     llvm::any_of(getInputs(&op), [&](Value input) {
                       return isBatched(input) || isInside.contains(input.getDefiningOp());
                     });
      (depends ? inside : outside).push_back(&op);
      if (depends)
        isInside.insert(&op);
    }
    if (!prefersLoop(inside) || llvm::any_of(outside, [&](Operation *op) {
          return derivation.calls.getEffects(op) == Effects::Any;
        }))
      return emitBlock(body);
    for (Operation *op : outside)
      copy(op);
    emitParallelLoop(inside);
    return success();
  }

  OpFoldResult size;
  bool hasFailed = false;

private:
  static SetVector<Value> getInputs(Operation *op) {
    SetVector<Value> inputs(op->operand_begin(), op->operand_end());
    getUsedValuesDefinedAbove(op->getRegions(), inputs);
    return inputs;
  }

  /// What some ops of one block take from others, and what they give them.
  struct Boundary {
    explicit Boundary(ArrayRef<Operation *> ops) {
      DenseSet<Operation *> own(ops.begin(), ops.end());
      for (Operation *op : ops) {
        for (Value input : getInputs(op))
          if (!own.contains(input.getDefiningOp()))
            inputs.insert(input);
        for (Value result : op->getResults())
          if (llvm::any_of(result.getUsers(), [&](Operation *user) {
                return !own.contains(op->getBlock()->findAncestorOpInBlock(*user));
              }))
            outputs.push_back(result);
      }
    }
    SetVector<Value> inputs;
    SmallVector<Value> outputs;
  };

  static bool canStack(Value value) {
    return isBatchable(value.getType()) && !hasDynamicSize(value.getType());
  }

  bool prefersLoop(ArrayRef<Operation *> ops) {
    Boundary boundary(ops);
    return llvm::all_of(boundary.outputs, [&](Value v) { return isBatched(v) && canStack(v); }) &&
           plan.prefersLoop(plan.measure(ops, batched), boundary.inputs.getArrayRef(), batched);
  }

  /// The strong zero keeps the side that is not taken out of a derivative.
  bool prefersSelect(scf::IfOp branch) const {
    const DifferentiateOptions &options = derivation.program.options;
    return isBatched(branch.getCondition()) && options.strongZero && !options.trapsNaN() &&
           isCheapToSelect(branch);
  }

  LogicalResult emitSelect(scf::IfOp branch) {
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

  /// Maps the batched values that the ops give others.
  void emitParallelLoop(ArrayRef<Operation *> ops) {
    Boundary boundary(ops);
    llvm::erase_if(boundary.outputs, [&](Value output) { return !isBatched(output); });
    ForallBuilder loop(*this, {getIndexAttr(0)}, {size}, {getIndexAttr(1)});
    IRMapping elements;
    for (Value input : boundary.inputs)
      elements.map(input, isBatched(input) ? readRow(*this, lookup(input), loop.getCounters()[0],
                                                     input.getType())
                                           : lookup(input));
    for (Operation *op : ops)
      clone(*op, elements);
    for (Value output : boundary.outputs)
      loop.stack(elements.lookup(output));
    for (auto [output, rows] : llvm::zip_equal(boundary.outputs, loop.finish()))
      map(output, castTo(*this, rows, getEmittedType(output)));
  }

  LogicalResult emitOp(Operation *op) {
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

  LogicalResult applyRule(Operation *op) {
    if (isa<func::CallOp, CheckpointOp>(op))
      return emitCall(op);
    if (isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp, CustomTransposeOp>(op))
      return emitCustomCall(op);
    auto rule = dyn_cast<BatchRule>(op);
    return rule ? rule.batch(*this) : failure();
  }

  LogicalResult emitCall(Operation *call) {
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

  Operation *emitLike(Operation *call, ValueRange operands, TypeRange types) {
    Operation *emitted = OpBuilder::create(getLoc(), call->getName().getIdentifier(), operands,
                                           types, call->getAttrs());
    map(call->getResults(), emitted->getResults());
    return emitted;
  }

  /// The rules are batched along with the function, but only once one of them is needed.
  LogicalResult emitCustomCall(Operation *call) {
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
    SmallVector<Value> operands = llvm::map_to_vector(
        call->getOperands(), [&](Value operand) { return getBatched(operand); });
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

  SmallVector<Type> getBatchTypes(TypeRange types) const {
    return llvm::map_to_vector(types,
                               [&](Type type) -> Type { return getBatchType(type, staticSize); });
  }

  Operation *runOn(Operation *op, ArrayRef<Value> inputs, function_ref<Value(Value)> getElement) {
    IRMapping elements;
    for (Value input : inputs)
      elements.map(input, isBatched(input) ? getElement(input) : lookup(input));
    return clone(*op, elements);
  }

  void emitSequentialLoop(Operation *op, ArrayRef<Value> inputs, ArrayRef<Value> results) {
    SmallVector<Value> inits = llvm::map_to_vector(results, [&](Value result) {
      RankedTensorType type = getBatchType(result.getType(), staticSize);
      Sizes sizes{size};
      for (int64_t extent : type.getShape().drop_front())
        sizes.push_back(getIndexAttr(ShapedType::isDynamic(extent) ? 0 : extent));
      return createEmpty(*this, type, sizes);
    });
    map(results, createLoopNest(*this, size, inits, [&](ValueRange row, ValueRange rows) {
          Operation *once = runOn(op, inputs, [&](Value in) {
            return readRow(*this, lookup(in), row[0], in.getType());
          });
          SmallVector<Value> written;
          for (auto [result, tensor] : llvm::zip_equal(results, rows)) {
            Value element = once->getResult(cast<OpResult>(result).getResultNumber());
            written.push_back(writeRow(*this, fitRows(tensor, row[0], element), row[0], element));
          }
          return written;
        }));
  }

  /// Runs the op on each element. Large ops take turns: each fills the machine, and reverse mode
  /// need not run a sequential loop again.
  LogicalResult emitLoop(Operation *op, ArrayRef<Value> inputs) {
    SmallVector<Value> results = select(op->getResults(), getReached(op->getResults(), batched));
    if (llvm::all_of(results, canStack) && plan.measure(op, batched).isSmall)
      emitParallelLoop(op);
    else
      emitSequentialLoop(op, inputs, results);
    if (results.size() == op->getNumResults())
      return success();

    // The other results do not depend on the batch, so any element gives them: the first, or zeros
    // in an empty batch.
    if (derivation.calls.getEffects(op) == Effects::Any) {
      hasFailed = true;
      return emitError() << "cannot batch '" << op->getName() << "': it has side effects, and "
                         << "results that the whole batch shares as well as others";
    }
    Value zero = Index(*this, 0).getValue();
    Value isEmpty =
        arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, Index(*this, size).getValue(), zero);
    Operation *first = runOn(op, inputs, [&](Value input) {
      Sizes sizes = getSizes(*this, lookup(input));
      sizes.erase(sizes.begin());
      Type type = input.getType();
      return scf::IfOp::create(
                 *this, isEmpty,
                 [&](OpBuilder &, Location) {
                   scf::YieldOp::create(*this, createZero(*this, type, sizes));
                 },
                 [&](OpBuilder &, Location) {
                   scf::YieldOp::create(*this, readRow(*this, lookup(input), zero, type));
                 })
          .getResult(0);
    });
    for (auto [result, value] : llvm::zip_equal(op->getResults(), first->getResults()))
      if (!isBatched(result))
        map(result, value);
    return success();
  }

  /// The dynamic sizes of a result are known once its first element is, and the rest must agree.
  Value fitRows(Value rows, Value row, Value element) {
    if (!hasDynamicSize(element.getType()))
      return rows;
    Sizes sizes = getSizes(*this, element);
    sizes.insert(sizes.begin(), size);
    Value isFirst =
        arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, row, Index(*this, 0).getValue());
    rows = scf::IfOp::create(
               *this, isFirst,
               [&](OpBuilder &, Location) {
                 scf::YieldOp::create(*this, createEmpty(*this, rows.getType(), sizes));
               },
               [&](OpBuilder &, Location) { scf::YieldOp::create(*this, rows); })
               .getResult(0);
    for (size_t dim = 1; dim < sizes.size(); ++dim) {
      if (!cast<ShapedType>(rows.getType()).isDynamicDim(dim))
        continue;
      Value fits = arith::CmpIOp::create(*this, arith::CmpIPredicate::eq,
                                         Index(*this, sizes[dim]).getValue(),
                                         tensor::DimOp::create(*this, rows, dim));
      cf::AssertOp::create(*this, fits, "the elements of a batch differ in size");
    }
    return rows;
  }

  Derivation &derivation;
  Reached batched;
  int64_t staticSize;
  BatchPlan plan;
};

} // namespace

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
    emitError(function.getLoc())
        << "cannot batch '@" << program.getOriginalName(function)
        << "': it writes a batched value to memory; batch before bufferization";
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
