#include "Emit/Kernel.h"

#include "AD/Routines/Routines.h"

#include <bit>

namespace mlir::ad::codegen {

/// Threads share the adding up of partial sums from this size on, and each reads at least so much.
constexpr double leastSharedSumBytes = 1024;
constexpr int64_t bytesPerCombiningTask = 32 << 10;

std::string describeLocation(Location loc) {
  auto position = loc->findInstanceOf<FileLineColRange>();
  if (!position)
    return "";
  return (position.getFilename().getValue() + ":" + Twine(position.getStartLine()) + ":" +
          Twine(position.getStartColumn()))
      .str();
}

static void startProfile(Code &code) {
  Value none = code.make<LLVM::ZeroOp>(code.pointerType());
  code.callBack(offsetof(AdContext, profile), {none, none, code.integer(0), code.integer(0)});
}

void KernelEmitter::emitRoutine(Code &code, kernel::RoutineOp call, Value arrays,
                                SymbolTable &symbols) {
  auto options = std::bit_cast<routines::Options>(call.getOptions());
  options.vectorBytes = int32_t(target.vectorBytes);
  SmallVector<Value> operands{code.argument(0), arrays,
                              code.integer(std::bit_cast<int64_t>(options))};
  if (!symbols.lookup(call.getName())) {
    auto routine = func::FuncOp::create(call.getLoc(), call.getName(),
                                        code.getFunctionType(ValueRange(operands), {}));
    routine.setPrivate();
    symbols.insert(routine);
  }
  if (profiles)
    startProfile(code);
  code.make<func::CallOp>(call.getName(), TypeRange(), operands);
  code.checkStatus();
  if (profiles)
    code.callBack(offsetof(AdContext, profile),
                  {code.string(call.getName()), code.string(describeLocation(call.getLoc())),
                   code.integer(0), code.integer(0)});
}

func::FuncOp KernelEmitter::taskOf(Code &code, Operation *kernel, bool mayFail,
                                   function_ref<LogicalResult(Code &, StringRef)> emitBody) {
  Region &body = kernel->getRegion(0);
  llvm::hash_code hash = llvm::hash_value(kernel->getAttrDictionary().getAsOpaquePointer());
  body.walk([&](Operation *op) {
    hash = llvm::hash_combine(hash, OperationEquivalence::computeHash(
                                        op, [](Value value) { return hash_value(value.getType()); },
                                        OperationEquivalence::ignoreHashValue,
                                        OperationEquivalence::IgnoreLocations));
  });
  // A kernel that can fail has its locations in its messages.
  auto flags = mayFail ? OperationEquivalence::None : OperationEquivalence::IgnoreLocations;
  for (auto &[other, task] : llvm::make_second_range(llvm::make_range(emitted.equal_range(hash))))
    if (other->getAttrDictionary() == kernel->getAttrDictionary() &&
        OperationEquivalence::isRegionEquivalentTo(&other->getRegion(0), &body, flags))
      return task;

  Type pointer = code.pointerType(), word = code.getI64Type();
  LogicalResult wasEmitted = failure();
  std::string name = "kernel." + std::to_string(emitted.size());
  func::FuncOp task = library.get(
      name, {pointer, pointer, word, word}, {},
      [&](Code &inside) {
        wasEmitted = emitBody(inside, name);
        return Code::Values();
      },
      kernel->getLoc());
  emitted.insert({hash, {kernel, task}});
  return succeeded(wasEmitted) ? task : nullptr;
}

/// Returns the number of tasks that ran, or null if `most` is 1.
static Value startTasks(Code &code, func::FuncOp task, ValueRange operands, Value closure,
                        const Size &most) {
  for (auto [position, operand] : llvm::enumerate(operands))
    code.store(operand, code.at(closure, code.getI64Type(), int64_t(position)));
  if (most == 1) {
    code.make<func::CallOp>(
        task, ValueRange{code.argument(0), closure, code.integer(0), code.integer(1)});
    return nullptr;
  }
  Value address = code.make<func::ConstantOp>(task.getFunctionType(), task.getName());
  address = code.make<UnrealizedConversionCastOp>(code.pointerType(), address).getResult(0);
  return code.callBack(offsetof(AdContext, parallel), {address, closure, code.integer(most)},
                       code.getI64Type());
}

Value KernelEmitter::runTasks(Code &code, func::FuncOp task, ValueRange operands, Value closure,
                              const Size &most) {
  if (profiles)
    startProfile(code);
  return startTasks(code, task, operands, closure, most);
}

LogicalResult KernelEmitter::emitLaunch(Code &code, kernel::LaunchOp launch, ValueRange operands,
                                        Value closure) {
  KernelPlan plan(launch);
  func::FuncOp task = taskOf(code, launch, plan.mayFail(), [&](Code &inside, StringRef) {
    return emitTask(inside, library, target, plan);
  });
  if (!task)
    return failure();
  if (launch.getBrief())
    task->setAttr(briefAttrName, code.getUnitAttr());
  code.scalars.map(launch.getBody().getArguments(), operands);
  Value tasks = runTasks(code, task, operands, closure, plan.mostTasks(code));
  if (plan.mayFail() ||
      task.walk([](kernel::CheckOp) { return WalkResult::interrupt(); }).wasInterrupted())
    code.checkStatus();
  if (tasks)
    combinePartials(code, plan, operands, tasks);
  if (profiles)
    reportProfile(code, plan, task.getName());
  return success();
}

/// The body of an `AdTask` that adds its share of the elements. It goes in the order of the tasks
/// that made them, so that the bits do not depend on which thread finished first.
static void emitCombining(Emission &emission, Combiner combiner, Type element) {
  Code &code = emission.code;
  Type pointer = code.pointerType(), word = code.getI64Type();
  auto operand = [&](Type type, int64_t position) {
    return code.load(type, code.at(code.argument(1), word, position));
  };
  Size offset(operand(word, 1)), count(operand(word, 2)), makers(operand(word, 3));
  auto boundary = [&](const Size &task) {
    Size lines = code.divide(count + (cacheLineBytes - 1), cacheLineBytes);
    return code.min(code.divide(lines * task, Size(code.argument(3))) * cacheLineBytes, count);
  };
  Size first = boundary(Size(code.argument(2))), end = boundary(Size(code.argument(2)) + 1);
  Value total = code.at(operand(pointer, 0), element, first);
  Value buffers = code.load(pointer, code.contextField(offsetof(AdContext, scratch)));
  code.loop(1, makers, 1, [&](Size task) {
    Value scratch = code.load(pointer, code.atByte(buffers, task * int64_t(sizeof(AdBuffer))));
    emitCombineArrays(emission, combiner, element, total,
                      code.at(code.atByte(scratch, offset), element, first), end - first);
  });
}

void KernelEmitter::combinePartials(Code &code, KernelPlan &plan, ValueRange operands,
                                    Value tasks) {
  Type pointer = code.pointerType(), word = code.getI64Type();
  for (const KernelPlan::Partial &partial : plan.partials) {
    Type element = getElementTypeOrSelf(partial.array);
    func::FuncOp task = library.get(
        "combine." + arith::stringifyAtomicRMWKind(partial.combiner) + "." + nameOf(element),
        {pointer, pointer, word, word}, {}, [&](Code &inside) {
          ExprPool pool(inside.getContext());
          Emission emission{inside, library, pool, target};
          emitCombining(emission, partial.combiner, element);
          return Code::Values();
        });
    Value total =
        operands[cast<BlockArgument>(KernelPlan::argumentOf(partial.array)).getArgNumber()];
    Size count = product(KernelPlan::shapeOf(partial.array));
    Size bytes = count * elementBytes(element);
    Size most = bytes.estimate() < leastSharedSumBytes
                    ? Size(1)
                    : code.divide(bytes * (Size(tasks) - 1), bytesPerCombiningTask);
    code.when(code.compare(Code::Predicate::ne, Size(tasks), 1), [&] {
      startTasks(code, task, {total, code.integer(partial.offset), code.integer(count), tasks},
                 code.allocateWords(4), most);
    });
  }
}

void KernelEmitter::reportProfile(Code &code, KernelPlan &plan, StringRef name) {
  Size flops = 0, bytes = 0;
  llvm::SmallPtrSet<Value, 8> counted;
  for (const Nest &nest : plan.stages) {
    int64_t operations = llvm::count_if(nest.expressions(), [](Expr expr) {
      return expr->is(ExprNode::Kind::Apply) && isa<FloatType>(expr->type) && expr->loops;
    });
    operations +=
        llvm::count_if(nest.writes, [](const Write &write) { return write.accumulates(); });
    flops += product(nest.sizes) * operations;
    for (Value array : llvm::concat<Value>(nest.inputs(), nest.outputs()))
      if (KernelPlan::argumentOf(array) && counted.insert(array).second)
        bytes += code.min(product(KernelPlan::shapeOf(array)), product(nest.sizes)) *
                 elementBytes(getElementTypeOrSelf(array));
  }
  code.callBack(offsetof(AdContext, profile),
                {code.string(name), code.string(describeLocation(plan.launch.getLoc())),
                 code.integer(flops), code.integer(bytes)});
}

} // namespace mlir::ad::codegen
