// Emits what one thread does of a kernel.

#include "Emit/Kernel.h"
#include "Emit/Period.h"
#include "Emit/Sums.h"
#include "Model/ScheduleIR.h"

namespace mlir::ad::codegen {
namespace {

/// A loop with less work than this in a step has no time to spare for prefetches.
constexpr double busyCycles = 12;

class TaskEmitter {
public:
  TaskEmitter(Code &code, Library &library, const Target &target, KernelPlan &plan)
      : code(code), plan(plan), emission{code, library, plan.pool, target}, index(code.argument(2)),
        tasks(code.argument(3)) {}

  LogicalResult run() {
    loadClosure();
    // How much memory the sums need is known only once they are emitted.
    auto scratch = code.make<LLVM::PoisonOp>(code.pointerType());
    Size bytes = plan.scratchBytes;
    auto panel = [&] { return code.atByte(scratch, plan.panelOffset); };
    auto borrow = [&](const Size &more) {
      OpBuilder::InsertionGuard guard(code);
      code.setInsertionPoint(scratch);
      Size offset = code.divide(bytes + (cacheLineBytes - 1), cacheLineBytes) * cacheLineBytes;
      bytes = offset + more;
      code.setInsertionPointAfter(scratch);
      return code.atByte(scratch, offset);
    };
    emission.panel = panel;
    emission.borrow = borrow;
    emission.task = index;
    emitStages(scratch);
    if (bytes != 0) {
      OpBuilder::InsertionGuard guard(code);
      code.setInsertionPoint(scratch);
      Value buffers =
          code.load(code.pointerType(), code.contextField(offsetof(AdContext, scratch)));
      scratch.replaceAllUsesWith(
          code.reserve(code.atByte(buffers, index * int64_t(sizeof(AdBuffer))), bytes));
    }
    scratch.erase();
    return success(hasSchedules);
  }

private:
  void emitStages(Value scratch) {
    for (const KernelPlan::Partial &partial : plan.partials)
      startPartial(partial, code.atByte(scratch, partial.offset));
    for (const KernelPlan::Local &local : plan.locals)
      views[local.array] = {code.atByte(scratch, local.offset), plan.layoutOf(local.array)};

    if (plan.tile)
      return emitTiles(boundary(index), boundary(index + 1));
    StageEmitter stage(emission, plan.stages[0], views);
    if (plan.launch.getOwnedRows())
      stage.ownedRows = {boundary(index), boundary(index + 1) - 1};
    emit(stage);
  }

  void emit(StageEmitter &stage) {
    FailureOr<StageSchedule> schedule =
        readSchedule(plan.opOf(stage.nest), stage.nest, stage.space, emission.target);
    if (succeeded(schedule))
      stage.emit(*schedule);
    else
      hasSchedules = false;
  }

  void loadClosure() {
    Block &body = plan.launch.getBody().front();
    for (BlockArgument argument : body.getArguments()) {
      bool isArray = isa<MemRefType>(argument.getType());
      code.scalars.map(argument,
                       code.load(isArray ? code.pointerType() : registerType(argument.getType()),
                                 code.at(code.argument(1), code.getI64Type(),
                                         int64_t(argument.getArgNumber()))));
    }
    for (const Nest &nest : plan.stages)
      for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs()))
        if (Value argument = KernelPlan::argumentOf(array))
          views[array] = {code.scalars.lookup(argument), Layout::dense(KernelPlan::shapeOf(array))};
  }

  void startPartial(const KernelPlan::Partial &partial, Value own) {
    View &view = views[partial.array];
    Size count = product(view.layout.sizes);
    code.when(
        code.compare(Code::Predicate::eq, index, 0),
        [&] {
          if (partial.init)
            fill(partial.init, view.pointer, count);
        },
        [&] {
          fill(identityOf(partial.combiner, getElementTypeOrSelf(partial.array)), own, count);
        });
    view.pointer =
        code.make<arith::SelectOp>(code.compare(Code::Predicate::eq, index, 0), view.pointer, own);
  }

  void fill(TypedAttr value, Value pointer, const Size &count) {
    Type type = registerType(value.getType());
    if (count == 1 && !type.isInteger(1))
      return code.store(code.splat(type, value), pointer);
    emitFill(emission, value, pointer, count);
  }

  /// Where the share of task `task` begins.
  Size boundary(const Size &task) {
    Size granules = code.divide(plan.steps + (plan.granule - 1), plan.granule);
    return code.min(code.divide(granules * task, tasks) * plan.granule, plan.steps);
  }

  void emitTiles(const Size &begin, const Size &end) {
    Size highest = plan.highestTile();
    SummingLoop tiles{end - begin, plan.tile, code.divide(plan.steps + (plan.tile - 1), plan.tile)};
    for (const KernelPlan::Partial &partial : plan.partials)
      if (partial.combiner == Combiner::addf && tiles.mostSteps != 1)
        tiles.inMemory.push_back(describeSum(partial, highest));
    Size iterations = 0;
    for (const Nest &nest : plan.stages)
      iterations += code.divide(countIterations(nest, nest.allLoops(), highest),
                                matrixFactors(nest) ? productSpeed : 1);
    tiles.emit(emission, [&](Size offset) {
      pollInLoop(emission, code.divide(offset, plan.tile), tiles.mostSteps, iterations);
      Size start = begin + offset;
      Tile tile =
          plan.tileAt(start, [&] { return code.min(plan.tile, end - start); }, emission.target);
      for (const KernelPlan::Local &local : plan.locals) {
        View &view = views[local.array];
        view.offset = 0 - (start * local.rows.height + local.rows.offset) *
                              view.layout.strides[local.rows.dim];
      }
      for (const Nest &nest : plan.stages) {
        StageEmitter stage(emission, nest, views, tile);
        if (&nest == busiestStage() && cyclesOf(stage.space.computed) >= busyCycles)
          fetchNextTile(stage);
        emit(stage);
      }
    });
  }

  static Size countIterations(const Nest &nest, LoopSet loops, const Size &height) {
    Size count = 1;
    for (auto [loop, size] : llvm::enumerate(nest.sizes))
      if (loops & loopBit(loop))
        count *= loop == *nest.swept ? height : size;
    return count;
  }

  /// What tiles of up to `height` steps add to `partial`.
  MemorySum describeSum(const KernelPlan::Partial &partial, const Size &height) {
    const View &view = views[partial.array];
    Size count = product(view.layout.sizes);
    MemorySum sum{getElementTypeOrSelf(partial.array),
                  [pointer = view.pointer] { return pointer; },
                  {{count, 1, count}}};
    // A tile sums into one element in registers.
    if (count == 1)
      return sum;
    sum.termsPerStep = 0;
    for (const Nest &nest : plan.stages) {
      const Write *write =
          llvm::find_if(nest.writes, [&](const Write &w) { return w.array == partial.array; });
      if (write == nest.writes.end())
        continue;
      Size terms = countIterations(nest, ~distinctLoops(write->indices, nest.sizes), height);
      sum.termsPerStep += matrixFactors(nest) ? code.divide(terms, maxBlockTerms) + 1 : terms;
      sum.positions = 1;
      for (auto [index, size] : llvm::zip(write->indices, view.layout.sizes))
        if (!index->loops || !tellsLoopsApart(index, nest.sizes))
          sum.positions *= size;
    }
    return sum;
  }

  const Nest *busiestStage() const {
    auto cycles = [&](const Nest &nest) {
      return nest.iterations() * plan.cyclesPerIteration(nest);
    };
    return llvm::max_element(plan.stages,
                             [&](const Nest &a, const Nest &b) { return cycles(a) < cycles(b); });
  }

  /// Light stages would wait for memory, and busy ones leave it idle.
  void fetchNextTile(StageEmitter &stage) {
    llvm::SmallPtrSet<Value, 8> seen;
    auto cacheBytes = double(emission.target.l2Bytes);
    for (const Nest &nest : plan.stages) {
      for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs())) {
        const auto &[pointer, layout, offset] = views[array];
        Type element = getElementTypeOrSelf(array);
        if (!KernelPlan::argumentOf(array) || layout.sizes.empty() ||
            layout.sizes[0] != plan.steps || product(layout.sizes) != product(stage.nest.sizes) ||
            !seen.insert(array).second)
          continue;
        double rowBytes = layout.strides[0].estimate() * double(elementBytes(element));
        if (plan.stages.size() > 1 && rowBytes * plan.steps.estimate() > cacheBytes &&
            rowBytes * double(plan.tile) <= cacheBytes / 4)
          stage.streams.push_back(
              {code.at(pointer, element, (stage.tile->start + plan.tile) * layout.strides[0]),
               element});
      }
    }
  }

  Code &code;
  KernelPlan &plan;
  Emission emission;
  Size index, tasks;
  Views views;
  bool hasSchedules = true;
};

} // namespace

LogicalResult emitTask(Code &code, Library &library, const Target &target, KernelPlan &plan) {
  return TaskEmitter(code, library, target, plan).run();
}

} // namespace mlir::ad::codegen
