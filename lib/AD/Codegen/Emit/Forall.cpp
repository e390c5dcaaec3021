// Divides the iterations of an `ad_kernel.forall` among tasks. No iteration sees another, so the
// bits of a result do not depend on which task makes it.

#include "Model/Forall.h"
#include "Emit/Group.h"
#include "Emit/Kernel.h"

namespace mlir::ad::codegen {
namespace {

/// Where iterations differ in cost, a task takes about this many shares, one after the other.
constexpr int64_t sharesPerTask = 16;
/// Stacks start with this many rows, unless an earlier call has left more memory.
constexpr int64_t firstStackRows = 64;

/// After the operands, a closure has these counters.
enum Counter : int64_t { Taken, Finished, Counters };

Size countGroups(Code &code, kernel::ForallOp forall, Value count) {
  auto lanes = int64_t(*forall.getLanes());
  std::optional<int64_t> known = getConstantIntValue(forall.getInputs().front());
  return code.divide((known ? Size(*known) : Size(count)) + (lanes - 1), lanes);
}

Size loadWord(Code &code, Value pointer) { return Size(code.load(code.getI64Type(), pointer)); }

void poll(Code &code, const Size &task) {
  // The first task runs on the calling thread.
  code.when(code.compare(Code::Predicate::eq, task, 0),
            [&] { code.callBack(offsetof(AdContext, poll), {}); });
  code.checkStatus();
}

/// Repeats `step` until it gives false.
void repeat(Code &code, function_ref<Value()> step) {
  code.make<scf::WhileOp>(
      TypeRange(), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) { code.make<scf::ConditionOp>(step(), ValueRange()); },
      [&](OpBuilder &, Location, ValueRange) { code.make<scf::YieldOp>(); });
}

/// The body of a function of the context, the closure, a task, a pointer to the next group, the end
/// of the groups, and a pointer to the rows that stacks need. It returns early if they need more
/// than they have. Its caller then starts it again at the group that did not end.
void emitGroups(Code &code, Library &library, const Target &target, kernel::ForallOp forall,
                const PrivateMemory &memory) {
  Value next = code.argument(3), neededRows = code.argument(5);
  Size task(code.argument(2));
  Code::Values operands;
  for (auto [position, type] : llvm::enumerate(forall.getOperandTypes()))
    operands.push_back(code.load(isa<ShapedType>(type) ? code.pointerType() : registerType(type),
                                 code.at(code.argument(1), code.getI64Type(), int64_t(position))));
  Value scratch;
  Size stackRows = 0;
  if (memory.fixedBytes + memory.bytesPerRow > 0) {
    Value buffer =
        code.atByte(code.load(code.pointerType(), code.contextField(offsetof(AdContext, scratch))),
                    task * int64_t(sizeof(AdBuffer)));
    Size rows = memory.bytesPerRow > 0 ? loadWord(code, neededRows) : 0;
    scratch = code.reserve(buffer, rows * memory.bytesPerRow + memory.fixedBytes);
    if (memory.bytesPerRow > 0) {
      Size bytes = loadWord(code, code.atByte(buffer, int64_t(offsetof(AdBuffer, bytes))));
      // A multiple of 8 keeps every stack aligned.
      stackRows = code.divide(bytes - memory.fixedBytes, memory.bytesPerRow * 8) * 8;
    }
  }
  auto requireRows = [&](const Size &rows) {
    code.when(code.compare(Code::Predicate::ugt, rows, stackRows), [&] {
      // More than any machine has, and yet no overflow.
      Size most = (int64_t(1) << 46) / std::max<int64_t>(memory.bytesPerRow, 1);
      Size limited(code.make<arith::MinUIOp>(code.integer(rows), code.integer(most)));
      code.store(code.integer(limited * 2 + 8), neededRows);
      code.check(code.integer(code.getI1Type(), 0), AD_OK, "");
    });
  };
  Value budget = code.allocateWords(1);
  code.store(code.integer(cyclesPerPoll), budget);
  auto spend = [&](int64_t cycles) {
    Size left = loadWord(code, budget) - cycles;
    code.store(code.integer(left), budget);
    code.when(code.compare(Code::Predicate::slt, left, 0), [&] {
      code.store(code.integer(cyclesPerPoll), budget);
      poll(code, task);
    });
  };
  GroupContext context{target, memory, scratch, stackRows, requireRows, spend};

  Lanes lanes(code, int64_t(*forall.getLanes()));
  std::optional<int64_t> known = getConstantIntValue(forall.getInputs().front());
  double cycles = forall.getCyclesAttr().getValueAsDouble();
  code.loop(loadWord(code, next), Size(code.argument(4)), 1, [&](Size group) {
    if (memory.bytesPerRow > 0)
      code.store(code.integer(group), next);
    if (!known || double(*known) * cycles > cyclesPerPoll)
      spend(int64_t(std::clamp<double>(cycles * double(lanes.count), 1, cyclesPerPoll)));
    Size first = group * lanes.count;
    Value live =
        known && *known % lanes.count == 0 ? nullptr : lanes.below(Size(operands[0]) - first);
    Group(code, library, forall, context).emit(operands, first, live);
  });
  code.store(code.argument(4), next);
}

void emitForallTask(Code &code, Library &library, const Target &target, kernel::ForallOp forall,
                    StringRef name) {
  Value closure = code.argument(1);
  Size task(code.argument(2)), tasks(code.argument(3));
  Size groups = countGroups(code, forall, code.load(code.getI64Type(), closure));
  PrivateMemory memory(forall);
  Value next = code.allocateWords(1), neededRows = code.allocateWords(1);
  code.store(code.integer(firstStackRows), neededRows);
  auto run = [&](const Size &begin, const Size &end) {
    code.store(code.integer(begin), next);
    repeat(code, [&] {
      library.call(
          code, name + ".groups",
          {code.argument(0), closure, code.argument(2), next, code.integer(end), neededRows}, {},
          [&](Code &inside) {
            inside.setLoc(forall.getLoc());
            emitGroups(inside, library, target, forall, memory);
            return Code::Values();
          });
      code.checkStatus();
      return code.compare(Code::Predicate::slt, loadWord(code, next), end);
    });
  };
  if (!hasOpenLoop(forall))
    return run(code.divide(groups * task, tasks), code.divide(groups * (task + 1), tasks));

  auto add = [&](Counter counter, const Size &amount) {
    Value word = code.at(closure, code.getI64Type(), int64_t(forall.getNumOperands()) + counter);
    return Size(code.make<LLVM::AtomicRMWOp>(LLVM::AtomicBinOp::add, word, code.integer(amount),
                                             LLVM::AtomicOrdering::monotonic));
  };
  Size share(
      code.make<arith::SelectOp>(code.compare(Code::Predicate::eq, tasks, 1), code.integer(groups),
                                 code.integer(code.divide(groups, tasks * sharesPerTask) + 1)));
  repeat(code, [&] {
    Size begin = code.min(add(Taken, share), groups), end = code.min(begin + share, groups);
    run(begin, end);
    add(Finished, end - begin);
    return code.compare(Code::Predicate::slt, end, groups);
  });
  // Another task may be in an endless loop, which only the first can cancel. Every group has been
  // taken by a task that is running, so this waits for none that has yet to start.
  code.when(code.compare(Code::Predicate::eq, task, 0), [&] {
    repeat(code, [&] {
      Value waits = code.compare(Code::Predicate::slt, add(Finished, 0), groups);
      code.when(waits, [&] { poll(code, 0); });
      return waits;
    });
  });
}

} // namespace

int64_t countClosureWords(Operation *kernel) {
  return kernel->getNumOperands() + (isa<kernel::ForallOp>(kernel) ? Counters : 0);
}

LogicalResult KernelEmitter::emitLaunch(Code &code, kernel::ForallOp forall, ValueRange operands,
                                        Value closure) {
  bool mayFail =
      forall
          .walk([](Operation *op) {
            return WalkResult(failure(isa<kernel::CheckOp>(op) || dividesIntegers(op->getName())));
          })
          .wasInterrupted();
  func::FuncOp task = taskOf(code, forall, mayFail, [&](Code &inside, StringRef name) {
    emitForallTask(inside, library, target, forall, name);
    return success();
  });
  Code::Values words(operands);
  words.append(Counters, code.integer(0));
  Size groups = countGroups(code, forall, operands[0]);
  double cycles = forall.getCyclesAttr().getValueAsDouble() * double(*forall.getLanes());
  Size most = code.divide(groups, int64_t(std::ceil(cyclesPerTask / std::max(cycles, 1.0))));
  runTasks(code, task, words, closure, most == 0 ? 1 : most);
  code.checkStatus();
  if (profiles)
    code.callBack(offsetof(AdContext, profile),
                  {code.string(task.getName()), code.string(describeLocation(forall.getLoc())),
                   code.integer(Size(operands[0]) * countFlops(forall)),
                   code.integer(Size(operands[0]) * countBytes(forall))});
  return success();
}

} // namespace mlir::ad::codegen
