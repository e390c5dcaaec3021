// Emits any nest as loops, of which one works on vectors.

#include "Emit/Iteration.h"
#include "Emit/Period.h"
#include "Emit/Revisits.h"

namespace mlir::ad::codegen {
namespace {

/// A body of this many cycles hides the cost of a mask in every step, and so needs no tail.
constexpr double maskedBodyCycles = 40;
/// Two of them lie at the border.
constexpr double fewestStepsWithInterior = 4;

/// Depth `d` is the code inside the first `d` loops. Each value is computed at the least depth
/// that it can be, and a sum stays in registers below the last loop that moves its destination.
class LoopEmitter {
public:
  LoopEmitter(StageEmitter &stage, const Schedule &schedule)
      : stage(stage), code(stage.code), nest(stage.nest), space(stage.space), schedule(schedule),
        computedAt(schedule.order.size() + 1) {
    for (Expr expr : space.computed)
      computedAt[depthOf(expr->loops)].push_back(expr);
    for (auto [write, access] : llvm::zip(nest.writes, space.writes)) {
      LoopSet guards = 0;
      for (const auto &guard : access.guarded)
        guards |= guard.first->loops;
      anchors.push_back(write.accumulates() ? depthOf(access.loops() | guards) : innermost());
    }
  }

  void run() {
    stage.emitInits([&](size_t position) { return !isStoredOnce(position); });
    emitDepth(0, Iteration(stage, schedule), {});
  }

private:
  size_t innermost() const { return schedule.order.size(); }

  size_t depthOf(LoopSet loops) const {
    size_t depth = innermost();
    while (depth > 0 && !(loops & loopBit(schedule.order[depth - 1])))
      --depth;
    return depth;
  }

  bool isStoredOnce(size_t position) const {
    return llvm::all_of(ArrayRef(schedule.order).take_front(anchors[position]), [&](unsigned loop) {
      return space.writes[position].loops() & loopBit(loop);
    });
  }

  bool sumsAcrossLanes(size_t position) const {
    return schedule.vectorLoop && !(space.writes[position].loops() & loopBit(*schedule.vectorLoop));
  }

  /// `totals` are those of the writes that are anchored further out, in order.
  Code::Values emitDepth(size_t depth, Iteration iteration, ValueRange totals) {
    if (depth == innermost() && depth > 0 && schedule.order.back() == schedule.vectorLoop)
      iteration.prefetch();
    for (Expr expr : computedAt[depth])
      iteration.compute(expr);
    for (const auto &[read, access] : space.reads)
      if (read->bounds == Bounds::Checked)
        iteration.checkBounds(access, read->loc ? Location(read->loc) : nest.loc);
    for (const Access &access : space.writes)
      iteration.checkBounds(access, nest.loc);

    Value isOwned;
    if (stage.ownedRows && depth == depthOf(nest.writes[0].indices[0]->loops)) {
      LinearForm form(nest.writes[0].indices[0]);
      Size row = form.constant;
      for (auto [term, weight] : form.terms)
        row += Size(iteration.valueOf(term)) * weight;
      const auto &[first, last] = *stage.ownedRows;
      isOwned = code.compare(Code::Predicate::ult, row - first, last + 1 - first);
    }
    return code.choose(
        isOwned, [&] { return emitWrites(depth, iteration, totals); },
        [&] { return Code::Values(totals); });
  }

  Code::Values emitWrites(size_t depth, Iteration &iteration, ValueRange outerTotals) {
    Code::Values totals;
    SmallVector<size_t> open;
    for (auto [position, write] : llvm::enumerate(nest.writes)) {
      if (anchors[position] < depth) {
        totals.push_back(outerTotals.front());
        outerTotals = outerTotals.drop_front();
      } else if (anchors[position] == depth) {
        totals.push_back(startTotal(position, iteration));
      } else {
        continue;
      }
      open.push_back(position);
    }
    if (depth < innermost()) {
      totals = emitLoop(depth, iteration, totals);
    } else {
      for (auto [position, total] : llvm::zip(open, totals)) {
        const Write &write = nest.writes[position];
        total = total ? iteration.accumulate(write, total, sumsAcrossLanes(position))
                      : iteration.valueOf(write.value);
      }
    }
    Code::Values stillOpen;
    for (auto [position, total] : llvm::zip(open, totals)) {
      if (anchors[position] == depth)
        finishTotal(position, iteration, total);
      else
        stillOpen.push_back(total);
    }
    return stillOpen;
  }

  /// True if the one term goes straight onto the element, which saves an operation.
  bool startsFromMemory(size_t position) const {
    return anchors[position] == innermost() && !sumsAcrossLanes(position) &&
           llvm::count_if(nest.writes, [&](const Write &other) {
             return other.array == nest.writes[position].array;
           }) == 1;
  }

  Value previous(size_t position, Iteration &iteration) {
    const Write &write = nest.writes[position];
    const Access &access = space.writes[position];
    if (!write.init || !isStoredOnce(position))
      return iteration.load(access, write.value->type);
    Value init = code.splat(registerType(write.value->type), write.init);
    return iteration.isVector(access) ? iteration.lanes.broadcast(init) : init;
  }

  /// Null for a plain store.
  Value startTotal(size_t position, Iteration &iteration) {
    const Write &write = nest.writes[position];
    if (!write.accumulates())
      return nullptr;
    if (startsFromMemory(position))
      return previous(position, iteration);
    Type type = registerType(write.value->type);
    return code.splat(schedule.vectorLoop ? iteration.lanes.of(type) : type,
                      identityOf(write.combiner, type));
  }

  void finishTotal(size_t position, Iteration &iteration, Value total) {
    const Write &write = nest.writes[position];
    if (write.accumulates() && !startsFromMemory(position)) {
      if (sumsAcrossLanes(position))
        total = reduceLanes(code, write.combiner, total);
      total = emitCombine(code, write.combiner, previous(position, iteration), total);
    }
    iteration.store(space.writes[position], total);
  }

  int64_t strideOf(unsigned loop) const { return loop == schedule.vectorLoop ? schedule.lanes : 1; }

  /// The most steps that those of `loops` take together that lie at the depths `from` up to `to`.
  Size mostSteps(size_t from, size_t to, LoopSet loops = ~LoopSet(0)) const {
    Size steps = 1;
    for (unsigned loop : ArrayRef(schedule.order).take_front(to).drop_front(from))
      if (loops & loopBit(loop))
        steps *= code.divide(space.bounds[loop] + (strideOf(loop) - 1), strideOf(loop));
    return steps;
  }

  /// The loop at `depth`, up to `end`.
  SummingLoop describeLoop(size_t depth, const Size &end, const Iteration &iteration) const {
    unsigned loop = schedule.order[depth];
    SummingLoop summing{end, strideOf(loop), mostSteps(depth, depth + 1)};
    size_t open = 0;
    for (auto [position, write] : llvm::enumerate(nest.writes)) {
      size_t anchor = anchors[position];
      open += anchor <= depth;
      LoopSet repeating = ~distinctLoops(write.indices, nest.sizes);
      if (write.combiner != Combiner::addf || !(repeating & loopBit(loop)))
        continue;
      if (anchor <= depth) {
        summing.inRegisters.push_back({open - 1, mostSteps(depth + 1, innermost())});
        continue;
      }
      std::optional<MemorySum> sum =
          findRevisited(stage, position, ArrayRef(schedule.order).drop_front(depth), iteration);
      if (!sum)
        continue;
      sum->termsPerStep = mostSteps(depth + 1, anchor, repeating);
      if (iteration.isVector(space.writes[position]) &&
          depthOf(loopBit(*schedule.vectorLoop)) <= depth)
        sum->extents.push_back(
            {lanesInUse, space.writes[position].strides[*schedule.vectorLoop], schedule.lanes});
      summing.inMemory.push_back(*sum);
    }
    return summing;
  }

  /// Null unless the loop at `depth` is an innermost vector loop with a border that is worth code
  /// of its own.
  std::optional<Interior> findInterior(size_t depth) const {
    unsigned loop = schedule.order[depth];
    if (loop != schedule.vectorLoop || depth + 1 < innermost() ||
        space.estimates[loop] < fewestStepsWithInterior * double(schedule.lanes))
      return std::nullopt;
    Interior box(stage.emission.pool, nest, space);
    return box.narrowed & loopBit(loop) ? std::optional(box) : std::nullopt;
  }

  Code::Values emitLoop(size_t depth, Iteration &outer, ValueRange totals) {
    unsigned loop = schedule.order[depth];
    const Size &size = space.sizes[loop];
    auto step = [&](const Size &counter, bool isMasked, ValueRange running) {
      Iteration inner = outer;
      inner.advance(loop, counter, isMasked ? inner.lanes.below(size - counter) : nullptr);
      if (loop == schedule.vectorLoop && depth + 1 < innermost())
        lanesInUse = isMasked ? code.min(size - counter, schedule.lanes) : schedule.lanes;
      return emitDepth(depth + 1, inner, running);
    };
    std::optional<Interior> interior = findInterior(depth);
    // The code for the border serves the tail too.
    auto stepAnywhere = [&](const Size &counter, ValueRange running) {
      Iteration inner = outer;
      inner.advance(loop, counter, nullptr);
      inner.interior = &*interior;
      bool isEven = size.constant().value_or(1) % schedule.lanes == 0;
      Value isWhole =
          isEven ? nullptr : code.compare(Code::Predicate::sle, counter + schedule.lanes, size);
      return code.choose(
          code.both(isWhole, inner.isWithin(*interior)),
          [&] { return emitDepth(depth + 1, inner, running); },
          [&] { return step(counter, !isEven, running); });
    };
    auto steps = [&](const Size &end, bool isMasked) {
      SummingLoop summing = describeLoop(depth, end, outer);
      Size iterations = summing.stride;
      for (unsigned inner : ArrayRef(schedule.order).drop_front(depth + 1))
        iterations *= space.bounds[inner];
      return summing.emit(stage.emission, totals, [&](Size counter, ValueRange running) {
        // A call would take the registers of the innermost loop, and tiles keep that one short.
        if (depth + 1 < innermost())
          pollInLoop(stage.emission, code.divide(counter, summing.stride), summing.mostSteps,
                     iterations);
        return interior ? stepAnywhere(counter, running) : step(counter, isMasked, running);
      });
    };
    if (loop != schedule.vectorLoop || interior)
      return steps(size, false);
    int64_t lanes = schedule.lanes;
    bool isEven = size.constant().value_or(1) % lanes == 0;
    double bodyCycles = 0;
    for (ArrayRef<Expr> computed : ArrayRef(computedAt).drop_front(depth + 1))
      bodyCycles += cyclesOf(computed);
    if (!isEven && stage.emission.target.hasMasks &&
        (bodyCycles >= maskedBodyCycles || depth + 1 < innermost()))
      return steps(size, true);
    Size whole = code.divide(size, lanes) * lanes;
    Code::Values sums = steps(whole, false);
    return code.choose(
        code.compare(Code::Predicate::ne, whole, size), [&] { return step(whole, true, sums); },
        [&] { return sums; });
  }

  StageEmitter &stage;
  Code &code;
  const Nest &nest;
  const LoopSpace &space;
  const Schedule &schedule;
  SmallVector<SmallVector<Expr>> computedAt;
  /// For each write, the depth at which it goes to memory.
  SmallVector<size_t> anchors;
  /// In the step of the vector loop that is being emitted, if other loops lie inside it.
  Size lanesInUse;
};

} // namespace

void StageEmitter::emitAsLoops(const Schedule &schedule) { LoopEmitter(*this, schedule).run(); }

} // namespace mlir::ad::codegen
