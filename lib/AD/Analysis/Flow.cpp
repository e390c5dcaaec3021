#include "AD/Analysis/Flow.h"

#include "AD/IR/ADOps.h"
#include "AD/IR/Rules.h"

#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

/// Stands for all memory that cannot be told apart.
static const Value kMemory;

static bool isInteger(Value value) {
  return !isa<BaseMemRefType>(value.getType()) && getElementTypeOrSelf(value).isIntOrIndex();
}

/// Integers carry no derivative. But the bits of a float may come back as a float, so the search
/// follows them from a bitcast through the integers that are wide enough to be data.
static bool carriesDerivative(Value from, Value to) {
  if (!isInteger(to))
    return true;
  Type element = getElementTypeOrSelf(to);
  return isInteger(from) && !element.isIndex() && !element.isInteger(1);
}

static bool mayPointToMemory(Value value) {
  return !isInteger(value) && !isDifferentiable(value.getType());
}

/// A buffer that has no alias is its own node, so that it taints no other.
static Value getMemoryNode(Value buffer) {
  Operation *owner = buffer ? buffer.getDefiningOp() : nullptr;
  if (!owner || !hasSingleEffect<MemoryEffects::Allocate>(owner, buffer))
    return kMemory;
  bool mayEscape = llvm::any_of(buffer.getUsers(), [](Operation *user) {
    return !isa<MemoryEffectOpInterface>(user) || user->hasTrait<OpTrait::IsTerminator>() ||
           llvm::any_of(user->getResults(), mayPointToMemory);
  });
  return mayEscape ? kMemory : buffer;
}

Positions ad::getReached(ValueRange values, const Reached &reached) {
  Positions positions;
  for (auto [position, value] : llvm::enumerate(values))
    if (reached.contains(value))
      positions.push_back(position);
  return positions;
}

static Positions getReachedOrMemory(ValueRange values, const Reached &reached) {
  Positions positions = getReached(values, reached);
  if (reached.contains(kMemory))
    positions.push_back(values.size());
  return positions;
}

static Value getValueOrMemory(ValueRange values, size_t position) {
  return position < values.size() ? values[position] : kMemory;
}

static SmallVector<func::ReturnOp> getReturns(func::FuncOp function) {
  SmallVector<func::ReturnOp> returns;
  for (Block &block : function.getBody())
    if (auto op = dyn_cast<func::ReturnOp>(block.back()))
      returns.push_back(op);
  return returns;
}

void ad::addOwnFlows(Operation *op, FlowGraph &graph) {
  if (auto rule = dyn_cast<FlowRule>(op))
    return rule.addFlows(graph);
  SmallVector<Value> inputs(op->getOperands()), outputs(op->getResults());
  for (Block *successor : op->getSuccessors())
    llvm::append_range(outputs, successor->getArguments());
  for (Region &region : op->getRegions()) {
    for (Block &block : region) {
      llvm::append_range(outputs, block.getArguments());
      if (!block.empty() && block.back().getNumSuccessors() == 0)
        llvm::append_range(inputs, block.back().getOperands());
    }
  }
  visitUsedValuesDefinedAbove(op->getRegions(),
                              [&](OpOperand *use) { inputs.push_back(use->get()); });
  for (Value to : outputs) {
    for (Value from : inputs) {
      if (carriesDerivative(from, to))
        graph.addData(from, to);
      else
        graph.addControl(from, to);
    }
  }
}

/// One search of one function, forwards or backwards.
class FlowAnalysis::Search final : public FlowGraph {
public:
  Search(FlowAnalysis &analysis, func::FuncOp function, Flow flow, bool isForward,
         const Reached *within = nullptr)
      : analysis(analysis), body(function.getBody()), flow(flow), isForward(isForward),
        within(within) {
    function.getBody().walk([&](Operation *op) { addOp(op); });
  }

  void addData(Value from, Value to) override {
    if (isForward)
      edges[from].push_back(to);
    else
      edges[to].push_back(from);
  }

  void addControl(Value from, Value to) override {
    if (flow == Flow::Any)
      addData(from, to);
  }

  void start(Value source) {
    reach(source, source);
    if (source == kMemory)
      reachHiddenReads(nullptr, source);
  }

  Reached finish() {
    while (!pending.empty() || !pendingCalls.empty()) {
      if (pending.empty()) {
        crossCall(pendingCalls.pop_back_val());
        continue;
      }
      Value value = pending.pop_back_val(), origin = reached.lookup(value);
      if (auto found = edges.find(value); found != edges.end())
        for (Value next : found->second)
          reach(next, origin);
      if (auto found = writers.find(value); found != writers.end())
        for (Operation *writer : found->second)
          reachHiddenReads(writer, origin);
      if (auto found = calls.find(value); found != calls.end())
        pendingCalls.insert_range(found->second);
    }
    return std::move(reached);
  }

private:
  void reach(Value value, Value origin) {
    if ((!within || within->contains(value)) && reached.try_emplace(value, origin).second)
      pending.push_back(value);
  }

  void addWrite(Operation *writer, Value input, Value memory) {
    addData(input, memory);
    if (isForward && memory == kMemory)
      writers[input].push_back(writer);
  }

  /// Reaches what may be read after `writer` has run. A null writer ran before the function.
  void reachHiddenReads(Operation *writer, Value origin) {
    Operation *first =
        writer && body.hasOneBlock() ? body.findAncestorOpInRegion(*writer) : nullptr;
    while (
        !hiddenReads.empty() &&
        !(first &&
          body.findAncestorOpInRegion(*hiddenReads.back().getDefiningOp())->isBeforeInBlock(first)))
      reach(hiddenReads.pop_back_val(), origin);
  }

  void addOp(Operation *op) {
    if (flow == Flow::Linear && isForward && isa<ZeroOp>(op))
      reach(op->getResult(0), op->getResult(0));

    if (analysis.getTransparentCallee(op, flow)) {
      for (Value value : isForward ? ValueRange(op->getOperands()) : ValueRange(op->getResults()))
        calls[value].push_back(op);
      calls[kMemory].push_back(op);
      return;
    }
    addMemoryFlows(op);
    addHiddenFlows(op);
    addOwnFlows(op, *this);
  }

  void addMemoryFlows(Operation *op) {
    SmallVector<Value, 2> read, written;
    if (auto interface = dyn_cast<MemoryEffectOpInterface>(op)) {
      SmallVector<MemoryEffects::EffectInstance> effects;
      interface.getEffects(effects);
      for (const MemoryEffects::EffectInstance &effect : effects) {
        if (!effect.getValue())
          continue;
        if (isa<MemoryEffects::Read>(effect.getEffect()))
          read.push_back(getMemoryNode(effect.getValue()));
        if (isa<MemoryEffects::Write>(effect.getEffect()))
          written.push_back(getMemoryNode(effect.getValue()));
      }
    } else if (!op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() &&
               llvm::any_of(op->getOperands(), mayPointToMemory)) {
      read = written = {kMemory};
    }
    if (read.empty() && written.empty())
      return;
    SmallVector<Value> inputs(op->getOperands());
    visitUsedValuesDefinedAbove(op->getRegions(),
                                [&](OpOperand *use) { inputs.push_back(use->get()); });
    llvm::append_range(inputs, read);
    for (Value memory : written)
      for (Value input : inputs)
        addWrite(op, input, memory);
    for (Value memory : read)
      for (Value result : op->getResults())
        addData(memory, result);
  }

  /// Through state that no operand names. Only floats count, so that a counter or a seed that is
  /// kept beside an active value stays inactive.
  void addHiddenFlows(Operation *op) {
    HiddenEffects effects =
        analysis.state.getEffects(op, /*countsUnknown=*/flow == Flow::Derivative);
    for (Value operand : op->getOperands())
      if (effects.writes && isDifferentiable(operand.getType()))
        addWrite(op, operand, kMemory);
    for (Value result : op->getResults()) {
      if (!effects.reads || !isDifferentiable(result.getType()))
        continue;
      if (isForward)
        hiddenReads.push_back(result);
      else
        addData(kMemory, result);
    }
  }

  void crossCall(Operation *call) {
    ValueRange from = call->getOperands(), to = call->getResults();
    if (!isForward)
      std::swap(from, to);
    Positions given = getReachedOrMemory(from, reached);
    Value origin = given.empty() ? Value() : reached.lookup(getValueOrMemory(from, given.front()));
    for (int64_t position :
         analysis.summarize({analysis.getTransparentCallee(call, flow), flow, isForward, given})) {
      reach(getValueOrMemory(to, position), origin);
      if (size_t(position) == to.size())
        reachHiddenReads(call, origin);
    }
  }

  FlowAnalysis &analysis;
  Region &body;
  Flow flow;
  bool isForward;
  const Reached *within;
  /// The ops that put a value into memory, and the results of hidden reads in program order.
  DenseMap<Value, SmallVector<Operation *, 1>> writers;
  SmallVector<Value> hiddenReads;
  DenseMap<Value, SmallVector<Value, 2>> edges;
  DenseMap<Value, SmallVector<Operation *, 2>> calls;
  Reached reached;
  SmallVector<Value> pending;
  SetVector<Operation *> pendingCalls;
};

func::FuncOp FlowAnalysis::getTransparentCallee(Operation *op, Flow flow) const {
  bool isCustom = isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp>(op);
  if (!isa<func::CallOp, CheckpointOp>(op) && !(isCustom && flow == Flow::Linear))
    return nullptr;
  auto callee =
      symbols.lookup<func::FuncOp>(op->getAttrOfType<FlatSymbolRefAttr>("callee").getAttr());
  return callee && !callee.isExternal() ? callee : nullptr;
}

Reached FlowAnalysis::findDependents(func::FuncOp function, ValueRange sources, Flow flow) {
  Search search(*this, function, flow, /*isForward=*/true);
  for (Value source : sources)
    search.start(source);
  return search.finish();
}

Reached FlowAnalysis::findDependents(func::FuncOp function, ArrayRef<int64_t> arguments,
                                     Flow flow) {
  Search search(*this, function, flow, /*isForward=*/true);
  for (int64_t position : arguments)
    search.start(getValueOrMemory(function.getArguments(), position));
  return search.finish();
}

Reached FlowAnalysis::findSources(func::FuncOp function, ArrayRef<int64_t> results, Flow flow,
                                  const Reached *within) {
  Search search(*this, function, flow, /*isForward=*/false, within);
  for (func::ReturnOp op : getReturns(function))
    for (int64_t position : results)
      search.start(getValueOrMemory(op.getOperands(), position));
  return search.finish();
}

Positions FlowAnalysis::getDependentResults(func::FuncOp function, const Positions &arguments,
                                            Flow flow) {
  Positions results = summarize({function, flow, true, arguments});
  llvm::erase(results, function.getNumResults());
  return results;
}

// A recursive call is answered by a guess, which starts empty. The outermost query repeats until
// no guess grows.
Positions FlowAnalysis::summarize(const Query &query) {
  if (auto found = summaries.find(query); found != summaries.end())
    return found->second;
  if (visited.contains(query)) {
    usedGuess = true;
    return guesses[query];
  }
  auto compute = [&] {
    visited.insert(query);
    auto [op, flow, isForward, given] = query;
    auto function = cast<func::FuncOp>(op);
    std::set<int64_t> found(guesses[query].begin(), guesses[query].end());
    if (isForward) {
      Reached reached = findDependents(function, given, flow);
      for (func::ReturnOp exit : getReturns(function))
        for (int64_t position : getReachedOrMemory(exit.getOperands(), reached))
          found.insert(position);
    } else {
      for (int64_t position :
           getReachedOrMemory(function.getArguments(), findSources(function, given, flow)))
        found.insert(position);
    }
    changedGuess |= found.size() != guesses[query].size();
    return guesses[query] = Positions(found.begin(), found.end());
  };
  if (!visited.empty()) {
    Positions positions = compute();
    if (!usedGuess)
      summaries[query] = positions;
    return positions;
  }
  Positions positions;
  do {
    visited.clear();
    usedGuess = changedGuess = false;
    positions = compute();
  } while (usedGuess && changedGuess);
  for (const Query &settled : visited)
    summaries[settled] = guesses[settled];
  visited.clear();
  guesses.clear();
  return positions;
}
