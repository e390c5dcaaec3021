// Branches and loops, which lanes may take apart.

#include "Emit/Group.h"

#include "Model/Expr.h"
#include "Model/Forall.h"

namespace mlir::ad::codegen {
namespace {

/// A side that takes fewer cycles runs even if no lane takes it: a branch may cost more.
constexpr double cheapSideCycles = 12;

bool isCheapAndHarmless(Block &side) {
  return cyclesOf(side) < cheapSideCycles &&
         llvm::all_of(
             side.without_terminator(),
             [](Operation &op) {
               return isa<arith::ConstantOp>(op) ||
                      (isNestArithmetic(&op) && !dividesIntegers(op.getName()));
             });
}

/// `test` gives the condition, and then what it passes to `step` or returns.
Code::Values emitWhileLoop(Code &code, ValueRange inits, TypeRange types,
                           function_ref<Code::Values(ValueRange)> test,
                           function_ref<Code::Values(ValueRange)> step) {
  auto loop = code.make<scf::WhileOp>(types, inits, nullptr, nullptr);
  OpBuilder::InsertionGuard guard(code);
  code.setInsertionPointToEnd(loop.getBeforeBody());
  Code::Values tested = test(loop.getBeforeArguments());
  code.make<scf::ConditionOp>(tested.front(), ArrayRef(tested).drop_front());
  code.setInsertionPointToEnd(loop.getAfterBody());
  code.make<scf::YieldOp>(step(loop.getAfterArguments()));
  return loop.getResults();
}

Code::Values join(std::initializer_list<ValueRange> parts) {
  Code::Values joined;
  for (ValueRange part : parts)
    llvm::append_range(joined, part);
  return joined;
}

} // namespace

Group::Values Group::zerosFor(ValueRange originals) {
  return llvm::map_to_vector(
      originals, [&](Value original) { return code.constant(code.getZeroAttr(typeOf(original))); });
}

/// Runs a block in the lanes of `inner`, and gives what it yields for `results`.
Group::Values Group::emitUnder(Value inner, Block &block, ValueRange results) {
  Value outer = std::exchange(mask, inner);
  emitOps(block);
  mask = outer;
  return pass(block.getTerminator()->getOperands(), results);
}

void Group::emitIf(scf::IfOp op) {
  Value condition = get(op.getCondition());
  auto emitSide = [&](Block *side, Value inner) {
    return side ? emitUnder(inner, *side, op.getResults()) : Values();
  };
  if (!varying.diverges(op))
    return values.map(op.getResults(),
                      code.choose(
                          condition, [&] { return emitSide(op.thenBlock(), mask); },
                          [&] { return emitSide(op.elseBlock(), mask); }));
  auto emitTaken = [&](Block *side, Value takes) {
    Value inner = onAnd(takes);
    if (!side || isCheapAndHarmless(*side))
      return emitSide(side, inner);
    return code.choose(
        any(inner), [&] { return emitSide(side, inner); },
        [&] { return zerosFor(op.getResults()); });
  };
  Values then = emitTaken(op.thenBlock(), condition);
  Values otherwise = emitTaken(
      op.elseBlock(), code.make<arith::XOrIOp>(condition, code.integer(condition.getType(), 1)));
  for (auto [result, a, b] : llvm::zip_equal(op.getResults(), then, otherwise))
    values.map(result, code.make<arith::SelectOp>(condition, a, b).getResult());
}

/// A short loop is counted by the one around it.
void Group::spendOnStep(Operation *loop) {
  double cycles = 0;
  for (Region &region : loop->getRegions())
    cycles += cyclesOf(region.front());
  std::optional<int64_t> steps = countSteps(loop);
  if (!steps || double(*steps) * cycles > double(cyclesPerPoll))
    context.spend(int64_t(std::clamp<double>(cycles, 1, cyclesPerPoll)));
}

void Group::emitFor(scf::ForOp op) {
  ValueRange carried = op.getRegionIterArgs();
  auto loop = code.make<scf::ForOp>(
      get(op.getLowerBound()), get(op.getUpperBound()), get(op.getStep()),
      pass(op.getInits(), carried), [](OpBuilder &, Location, Value, ValueRange) {},
      op.getUnsignedCmp());
  OpBuilder::InsertionGuard guard(code);
  code.setInsertionPointToEnd(loop.getBody());
  values.map(op.getBody()->getArguments(), loop.getBody()->getArguments());
  spendOnStep(op);
  code.make<scf::YieldOp>(emitUnder(mask, *op.getBody(), carried));
  values.map(op.getResults(), loop.getResults());
}

/// Lanes that have left go on computing nonsense, so that no step waits for a selection. Their
/// results are kept apart.
void Group::emitDivergentFor(scf::ForOp op) {
  Value counter = op.getInductionVar(), end = spread(op.getUpperBound());
  ValueRange carried = op.getRegionIterArgs();
  auto isBeforeEnd = [&](Value at) {
    return onAnd(
        code.make<arith::CmpIOp>(op.getUnsignedCmp() ? Code::Predicate::ult : Code::Predicate::slt,
                                 lanes.broadcast(at), end));
  };
  Value start = pass(op.getLowerBound(), counter)[0], stride = pass(op.getStep(), counter)[0];
  Values inits = join({isBeforeEnd(start), start, pass(op.getInits(), carried),
                       pass(op.getInits(), op.getResults())});
  Value outer = mask;
  Values last = emitWhileLoop(
      code, inits, ValueRange(inits).getTypes(),
      [&](ValueRange state) { return join({any(state[0]), state}); },
      [&](ValueRange state) {
        mask = state[0];
        values.map(op.getBody()->getArguments(), state.slice(1, carried.size() + 1));
        spendOnStep(op);
        Values next = emitUnder(mask, *op.getBody(), carried), results;
        for (auto [value, old] : llvm::zip(next, state.take_back(carried.size())))
          results.push_back(whereOn(value, old));
        Value at = code.make<arith::AddIOp>(state[1], stride);
        return join({isBeforeEnd(at), at, next, results});
      });
  mask = outer;
  values.map(op.getResults(), ArrayRef(last).take_back(carried.size()));
}

void Group::emitWhile(scf::WhileOp op) {
  scf::ConditionOp test = op.getConditionOp();
  ValueRange before = op.getBeforeArguments(), after = op.getAfterArguments();
  // Lanes that part ways also carry their mask and their results.
  Values apart;
  if (varying.diverges(op))
    apart = join(
        {mask ? mask : code.integer(lanes.of(code.getI1Type()), 1), zerosFor(op.getResults())});
  SmallVector<Type> types(ValueRange(apart).getTypes());
  for (Value argument : after)
    types.push_back(typeOf(argument));
  Value outer = mask;
  Values last = emitWhileLoop(
      code, join({apart, pass(op.getInits(), before)}), types,
      [&](ValueRange state) {
        mask = apart.empty() ? outer : state[0];
        values.map(before, state.drop_front(apart.size()));
        emitOps(*op.getBeforeBody());
        Values passed = pass(test.getArgs(), after);
        if (apart.empty())
          return join({get(test.getCondition()), passed});
        Value goesOn = onAnd(get(test.getCondition()));
        Values results;
        for (auto [value, old] : llvm::zip(passed, state.drop_front()))
          results.push_back(whereOn(value, old));
        return join({any(goesOn), goesOn, results, passed});
      },
      [&](ValueRange state) {
        values.map(after, state.drop_front(apart.size()));
        spendOnStep(op);
        return join({state.take_front(apart.size()),
                     emitUnder(apart.empty() ? outer : state[0], *op.getAfterBody(), before)});
      });
  mask = outer;
  values.map(op.getResults(), ArrayRef(last).slice(apart.empty() ? 0 : 1, after.size()));
}

} // namespace mlir::ad::codegen
