#include "AD/Transforms/Recursion.h"

#include "AD/Support/Loops.h"
#include "AD/Support/Stacks.h"
#include "AD/Support/Values.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

/// A flat stack for each element type. The first holds indices, and so the frames: for each
/// residual, its offset in its own stack and then its dynamic sizes.
using Stacks = llvm::MapVector<Type, FlatStack>;

SmallVector<Value> getValues(const Stacks &stacks) {
  SmallVector<Value> values;
  for (const auto &[type, stack] : stacks)
    values.append({stack.elements, stack.count});
  return values;
}

/// Takes the last of `values`.
void setValues(Stacks &stacks, ValueRange values) {
  values = values.take_back(2 * stacks.size());
  for (auto [position, entry] : llvm::enumerate(stacks))
    entry.second = {values[2 * position], values[2 * position + 1]};
}

void addArguments(Block &block, Stacks &stacks) {
  for (Value value : getValues(stacks))
    block.addArgument(value.getType(), value.getLoc());
  setValues(stacks, block.getArguments());
}

/// Hands the stacks from each call in `calls` to the next, through the ops around them.
void thread(Block &block, Stacks &stacks, const DenseSet<Operation *> &calls) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (!calls.contains(&op))
      continue;
    SmallVector<Value> values = getValues(stacks);
    bool isBranch = isa<scf::IfOp, scf::IndexSwitchOp>(op);
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && branch.getElseRegion().empty()) {
      OpBuilder builder(branch);
      builder.createBlock(&branch.getElseRegion());
      scf::YieldOp::create(builder, branch.getLoc());
    }
    for (Region &region : op.getRegions()) {
      Stacks inner = stacks;
      if (!isBranch)
        addArguments(region.front(), inner);
      thread(region.front(), inner, calls);
      Operation &terminator = region.front().back();
      terminator.insertOperands(terminator.getNumOperands(), getValues(inner));
    }
    Operation *extended =
        extendOp(&op, isBranch ? ValueRange() : ValueRange(values), ValueRange(values).getTypes());
    setValues(stacks, extended->getResults());
  }
}

Value pushFrame(ImplicitLocOpBuilder &b, Stacks &stacks, ArrayRef<Value> residuals) {
  SmallVector<Value> frame;
  for (Value residual : residuals) {
    FlatStack &stack = stacks[getElementTypeOrSelf(residual)];
    frame.push_back(stack.count);
    llvm::append_range(frame, getDynamicSizes(b, residual.getType(), getSizes(b, residual)));
    stack.push(b, residual);
  }
  FlatStack &indices = stacks.front().second;
  Value start = indices.count;
  if (!frame.empty())
    indices.push(b, tensor::FromElementsOp::create(b, frame));
  return start;
}

SmallVector<Value> readFrame(ImplicitLocOpBuilder &b, const DenseMap<Type, Value> &stacks,
                             Value start, ArrayRef<Value> residuals) {
  int64_t position = 0;
  auto next = [&]() -> Value {
    return tensor::ExtractOp::create(b, stacks.at(b.getIndexType()),
                                     (Index(b, start) + position++).getValue());
  };
  return llvm::map_to_vector(residuals, [&](Value residual) {
    Value offset = next();
    SmallVector<Value> sizes;
    if (auto type = dyn_cast<RankedTensorType>(residual.getType()))
      std::generate_n(std::back_inserter(sizes), type.getNumDynamicDims(), next);
    return FlatStack::read(b, stacks.at(getElementTypeOrSelf(residual)), offset, residual.getType(),
                           sizes);
  });
}

} // namespace

void Recursion::add(func::FuncOp primal, ValueRange primalResults, func::FuncOp linear,
                    ValueRange linearResults) {
  members.push_back({primal, linear, primalResults, linearResults});
}

std::optional<Unzipped> Recursion::finish(Program &program, const Unzipped &entry) {
  // The function that others call makes the stacks.
  func::FuncOp inner = entry.primal;
  func::FuncOp outer = program.createFunction(inner, "primal", inner.getArgumentTypes(), {});
  auto b = ImplicitLocOpBuilder::atBlockEnd(outer.getLoc(), &outer.front());
  Stacks initial;
  initial[b.getIndexType()] = FlatStack::create(b, b.getIndexType());
  DenseSet<StringRef> names;
  SmallVector<Residuals, 1> residuals;
  for (Member &member : members) {
    names.insert_range(ArrayRef{member.primal.getName(), member.linear.getName()});
    finishFunction(member.primal, member.primalResults);
    finishFunction(member.linear, member.linearResults);
    residuals.emplace_back(member.primal.front(), member.linear.front(),
                           Residuals::Scope::Function);
    if (failed(verifyStackable(residuals.back().getSaved())))
      return std::nullopt;
    for (Value saved : residuals.back().getSaved())
      if (Type element = getElementTypeOrSelf(saved); !initial.contains(element))
        initial[element] = FlatStack::create(b, element);
  }
  auto forEachCall = [&](func::FuncOp function, function_ref<void(func::CallOp)> action) {
    function.walk([&](func::CallOp call) {
      if (names.contains(call.getCallee()))
        action(call);
    });
  };

  for (auto [member, saved] : llvm::zip_equal(members, residuals)) {
    Block &linear = member.linear.front();
    SmallVector<Value> tapes;
    DenseMap<Type, Value> tapeOfType;
    for (auto &[element, stack] : initial)
      tapes.push_back(tapeOfType[element] = linear.insertArgument(
                          1 + tapes.size(), stack.elements.getType(), b.getLoc()));
    auto reader = ImplicitLocOpBuilder::atBlockBegin(b.getLoc(), &linear);
    saved.restore(reader, readFrame(reader, tapeOfType, linear.getArgument(0), saved.getSaved()));
    forEachCall(member.linear, [&](func::CallOp call) { call->insertOperands(1, tapes); });
    member.linear.setType(
        b.getFunctionType(linear.getArgumentTypes(), member.linear.getResultTypes()));

    // Threading replaces ops, and so the saved values, which the terminator keeps track of.
    Block &primal = member.primal.front();
    Operation *exit = &primal.back();
    size_t count = exit->getNumOperands();
    exit->insertOperands(count, saved.getSaved());
    DenseSet<Operation *> calls;
    forEachCall(member.primal, [&](Operation *op) {
      while (op != member.primal && calls.insert(op).second)
        op = op->getParentOp();
    });
    for (Operation *op : calls) {
      if (isa<func::CallOp, scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp>(op))
        continue;
      emitError(op->getLoc())
          << "reverse mode cannot keep the residuals of a recursive call inside '" << op->getName()
          << "'";
      return std::nullopt;
    }
    Stacks stacks = initial;
    addArguments(primal, stacks);
    thread(primal, stacks, calls);
    SmallVector<Value> values(exit->getOperands());
    exit->erase();
    auto writer = ImplicitLocOpBuilder::atBlockEnd(b.getLoc(), &primal);
    Value frame = pushFrame(writer, stacks, ArrayRef(values).drop_front(count));
    values.truncate(count);
    values.push_back(frame);
    finishFunction(member.primal, join<Value>(values, getValues(stacks)));
  }

  ValueRange results =
      func::CallOp::create(b, inner, join<Value>(outer.getArguments(), getValues(initial)))
          .getResults();
  setValues(initial, results);
  SmallVector<Value> returned(results.drop_back(2 * initial.size()));
  Unzipped unzipped{outer, entry.linear, entry.linearResults, entry.residuals};
  for (auto &[element, stack] : initial) {
    unzipped.residuals.push_back(outer.getNumArguments() + returned.size());
    returned.push_back(stack.elements);
  }
  finishFunction(outer, returned);
  return unzipped;
}
