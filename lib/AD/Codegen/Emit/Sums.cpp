#include "Emit/Sums.h"

#include "Emit/Number.h"
#include "Emit/Period.h"

namespace mlir::ad::codegen {
namespace {

using Predicate = Code::Predicate;

/// A block of equal terms, the worst case, is off by about 1e-6 in f32 and 1e-14 in f64. Folding
/// costs about as much as three terms.
int64_t termsPerBlock(Type element) { return elementBytes(element) < 8 ? 128 : 1024; }

/// Folding visits a scatter's whole table, so each position gets this many terms between folds.
constexpr int64_t termsPerPosition = 4;

bool isShort(const Size &terms, const Size &block) {
  return terms.isStatic() && *terms.constant() <= 2 * block.constant().value_or(1);
}

/// The sum, and what it lacks. An infinite sum lacks nothing.
std::pair<Value, Value> fold(Number high, Number low) {
  Number sum = high + low, rest = low - (sum - high);
  return {sum.value, rest.like(-0.0).unless(rest.abs() < INFINITY, rest).value};
}

/// Takes the totals, the high parts and their count; whether those are still unset; and whether
/// the totals are to get the whole sum.
void emitFoldOfRun(Code &code, Type element, const Target &target) {
  Size count(code.argument(2));
  Number isFirst(code, code.argument(3)), isLast(code, code.argument(4));
  auto foldRange = [&](const Size &from, const Size &to, int64_t lanes) {
    Type type = lanes == 1 ? element : VectorType::get(lanes, element);
    code.loop(from, to, lanes, [&](Size position) {
      Value low = code.at(code.argument(0), element, position);
      Value high = code.at(code.argument(1), element, position);
      auto [sum, rest] = fold(Number(code, code.load(type, high)).unless(isFirst, -0.0),
                              Number(code, code.load(type, low)));
      code.store(sum, high);
      code.store(Number(code, rest).unless(isLast, Number(code, sum)).value, low);
    });
  };
  int64_t lanes = target.vectorBytes / elementBytes(element);
  Size whole = code.divide(count, lanes) * lanes;
  foldRange(0, whole, lanes);
  foldRange(whole, count, 1);
}

/// A long sum in memory. Its high parts lie densely in the task's scratch memory.
class MemoryFolder {
public:
  MemoryFolder(Emission &emission, const MemorySum &sum, const Size &block)
      : period(emission.code, block, sum.termsPerStep), emission(emission), code(emission.code),
        element(sum.element), totals(sum.start()), outer(sum.extents) {
    Size most = 1;
    for (const MemorySum::Extent &extent : outer)
      most *= extent.most;
    highParts = emission.borrow(most * elementBytes(element));
    auto continuesRun = [&](const MemorySum::Extent &extent) { return extent.stride == run; };
    for (auto *next = outer.begin(); (next = llvm::find_if(outer, continuesRun)) != outer.end();) {
      run *= next->size;
      outer.erase(next);
    }
  }

  void foldAll(Value isFirst, bool isLast) {
    std::function<void(size_t, Value, Size)> visit = [&](size_t depth, Value first, Size number) {
      if (depth < outer.size())
        return code.loop(0, outer[depth].size, 1, [&](Size counter) {
          visit(depth + 1, code.at(first, element, counter * outer[depth].stride),
                number * outer[depth].size + counter);
        });
      emission.library.call(code, "fold." + nameOf(element),
                            {first, code.at(highParts, element, number * run), code.integer(run),
                             isFirst, code.constant(code.getBoolAttr(isLast))},
                            {}, [&](Code &inside) {
                              emitFoldOfRun(inside, element, emission.target);
                              return Code::Values();
                            });
    };
    visit(0, totals, 0);
  }

  Period period;

private:
  Emission &emission;
  Code &code;
  Type element;
  Value totals, highParts;
  /// The elements that lie side by side, and the extents that repeat such a run.
  Size run = 1;
  SmallVector<MemorySum::Extent, 2> outer;
};

/// Runs `step` in blocks, and folds the totals at `positions` after each.
Code::Values emitBlocks(Code &code, const Size &end, int64_t stride, const Size &block,
                        ValueRange totals, ArrayRef<size_t> positions,
                        function_ref<Code::Values(Size, ValueRange)> step) {
  Code::Values carried(totals);
  for (size_t position : positions)
    carried.push_back(code.real(totals[position].getType(), -0.0));
  carried = code.loop(0, end, block * stride, carried, [&](Size first, ValueRange running) {
    ValueRange lows = running.take_front(totals.size());
    Code::Values next =
        block == 1 ? step(first, lows)
                   : code.loop(first, code.min(first + block * stride, end), stride, lows, step);
    for (auto [position, high] : llvm::zip(positions, running.drop_front(totals.size()))) {
      auto [sum, rest] = fold({code, high}, {code, next[position]});
      next[position] = rest;
      next.push_back(sum);
    }
    return next;
  });
  for (size_t position : llvm::reverse(positions)) {
    Value high = carried.pop_back_val();
    carried[position] = code.make<arith::AddFOp>(high, carried[position]);
  }
  return carried;
}

} // namespace

Code::Values SummingLoop::emit(Emission &emission, ValueRange totals,
                               function_ref<Code::Values(Size, ValueRange)> body) {
  Code &code = emission.code;
  std::deque<MemoryFolder> folders;
  for (const MemorySum &sum : inMemory) {
    Size least = termsPerBlock(sum.element), spread = sum.positions * termsPerPosition;
    Size block =
        spread.isStatic() ? std::max(*least.constant(), *spread.constant()) : least + spread;
    if (!isShort(mostSteps * sum.termsPerStep, block))
      folders.emplace_back(emission, sum, block);
  }
  auto step = [&](Size counter, ValueRange running) {
    Code::Values next = body(counter, running);
    for (MemoryFolder &folder : folders) {
      Size number = code.divide(counter, stride);
      code.when(folder.period.endsAt(number), [&] {
        folder.foldAll(code.compare(Predicate::ult, number, folder.period.steps), false);
      });
    }
    return next;
  };

  SmallVector<size_t> positions;
  Size block;
  for (const RegisterSum &sum : inRegisters) {
    int64_t terms = termsPerBlock(getElementTypeOrSelf(totals[sum.position]));
    if (isShort(mostSteps * sum.termsPerStep, terms))
      continue;
    Size steps = Period(code, terms, sum.termsPerStep).steps;
    block = positions.empty() ? steps : code.min(block, steps);
    positions.push_back(sum.position);
  }
  Code::Values results = positions.empty()
                             ? code.loop(0, end, stride, totals, step)
                             : emitBlocks(code, end, stride, block, totals, positions, step);
  for (MemoryFolder &folder : folders)
    code.when(code.compare(Predicate::sgt, end, (folder.period.steps - 1) * stride),
              [&] { folder.foldAll(code.constant(code.getBoolAttr(false)), true); });
  return results;
}

void SummingLoop::emit(Emission &emission, function_ref<void(Size)> body) {
  emit(emission, {}, [&](Size counter, ValueRange) {
    body(counter);
    return Code::Values();
  });
}

} // namespace mlir::ad::codegen
