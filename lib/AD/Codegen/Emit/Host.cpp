// Emits the code around the kernels: entry points, copies, calls, and polls in long loops.

#include "Emit/Host.h"

#include "Emit/Kernel.h"
#include "Emit/Memory.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/Iterators.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {
namespace {

/// What a step costs of the context's `budget` if it holds a kernel, a loop or a call.
constexpr int64_t longStepCost = 1024;
/// A loop of scalar ops polls at multiples of this, which costs it no memory access.
constexpr int64_t stepsPerPoll = 1 << 20;

LogicalResult checkSignature(func::FuncOp function) {
  for (Type type :
       llvm::concat<const Type>(function.getArgumentTypes(), function.getResultTypes())) {
    auto array = dyn_cast<MemRefType>(type);
    Type element = array ? array.getElementType() : type;
    if (array ? !array.getLayout().isIdentity() || isa<ShapedType>(element)
              : !element.isIntOrIndexOrFloat() && !isa<ComplexType, VectorType>(element))
      return function.emitError("a public function cannot take or return ")
             << type << "; use numbers, vectors, and tensors of numbers";
  }
  return success();
}

class FunctionEmitter {
public:
  FunctionEmitter(func::FuncOp function, KernelEmitter &kernels, SymbolTable &symbols,
                  Block &launched)
      : function(function), isEntry(!function.isPrivate()), kernels(kernels), symbols(symbols),
        launched(launched), memory(function, isEntry), code(function), arrays(code) {}

  LogicalResult run() {
    SmallVector<Operation *> ops;
    int64_t closureWords = 0;
    function.walk<WalkOrder::PreOrder>([&](Operation *op) {
      ops.push_back(op);
      if (!isKernel(op))
        return WalkResult::advance();
      closureWords = std::max(closureWords, countClosureWords(op));
      return WalkResult::skip();
    });
    Block &body = function.front();
    SmallVector<Value> arguments(body.getArguments());
    unsigned added = isEntry ? 3 : 1;
    for (unsigned position : llvm::seq(added))
      body.insertArgument(position, code.pointerType(), function.getLoc());
    closure = code.allocateWords(closureWords);
    memory.emitPrologue(code, isEntry ? code.argument(2) : nullptr);
    if (isEntry)
      loadArguments(arguments);
    else
      guardRecursion();

    for (Operation *op : ops) {
      code.setInsertionPoint(op);
      code.setLoc(op->getLoc());
      emit(op);
    }
    for (Operation *op : replaced) {
      op->dropAllReferences();
      op->erase();
    }
    function.walk<WalkOrder::PostOrder, ReverseIterator>([](Operation *op) {
      if (isa<ViewLikeOpInterface>(op) && op->use_empty())
        op->erase();
    });
    arrays.finish();
    for (Operation *op : defined)
      op->erase();
    if (isEntry)
      body.eraseArguments(added, arguments.size());
    function.setType(
        code.getFunctionType(body.getArgumentTypes(), body.getTerminator()->getOperandTypes()));
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    return success(hasKernels);
  }

private:
  Value shapeField(Value array) { return code.atByte(array, int64_t(offsetof(AdArray, shape))); }

  /// Among the ops of the entry block.
  Operation *firstUserOf(Value value, const DenseMap<Operation *, size_t> &positions) {
    Operation *first = function.front().getTerminator();
    for (Operation *user : value.getUsers())
      if (Operation *top = function.front().findAncestorOpInBlock(*user);
          top && positions.lookup(top) < positions.lookup(first))
        first = top;
    return first;
  }

  void loadArguments(ValueRange arguments) {
    DenseMap<Operation *, size_t> positions;
    for (auto [position, op] : llvm::enumerate(function.front()))
      positions[&op] = position;
    for (auto [position, argument] : llvm::enumerate(arguments)) {
      if (argument.use_empty())
        continue;
      // Thousands of pointers that all live from the entry on are slow to compile.
      code.setInsertionPoint(firstUserOf(argument, positions));
      Value array = arrayAt(code, code.argument(1), position);
      Value data = code.load(code.pointerType(), array);
      auto type = dyn_cast<MemRefType>(argument.getType());
      if (!type) {
        Value(argument).replaceAllUsesWith(arrays.loadScalar(argument.getType(), data));
        continue;
      }
      Shape shape(type.getShape());
      for (auto [dim, size] : llvm::enumerate(shape)) {
        if (!type.isDynamicDim(dim))
          continue;
        Value sizes = code.load(code.pointerType(), shapeField(array));
        size = Size(code.load(code.getI64Type(), code.at(sizes, code.getI64Type(), int64_t(dim))));
      }
      arrays.define(argument, data, shape);
    }
  }

  void storeShape(Value value, Value sizes, bool hasPairs = false) {
    Shape shape = arrays.shapeOf(value);
    for (auto [dim, size] : llvm::enumerate(ArrayRef(shape).drop_back(hasPairs)))
      code.store(code.integer(size), code.at(sizes, code.getI64Type(), int64_t(dim)));
  }

  void storeResults(func::ReturnOp ending) {
    for (auto [position, result] : llvm::enumerate(ending.getOperands())) {
      auto type = dyn_cast<MemRefType>(result.getType());
      if (!type) {
        arrays.storeScalar(result, resultMemory(code, code.argument(2), position, true, 0));
        continue;
      }
      if (!memory.isInPlace(position))
        copy(result, resultMemory(code, code.argument(2), position, type.hasStaticShape(),
                                  arrays.bytesOf(result)));
      if (!type.hasStaticShape())
        storeShape(
            result,
            code.load(code.pointerType(), shapeField(arrayAt(code, code.argument(2), position))),
            bool(function.getResultAttr(position, pairsAttrName)));
    }
    ending->setOperands(code.integer(AD_OK));
  }

  void copy(Value from, Value to) {
    code.make<LLVM::MemmoveOp>(to, arrays.pointerOf(from), code.integer(arrays.bytesOf(from)),
                               false);
  }

  void guardRecursion() {
    Size here(code.make<LLVM::PtrToIntOp>(code.getI64Type(), closure));
    Size limit(code.load(code.getI64Type(), code.contextField(offsetof(AdContext, stackLimit))));
    code.check(code.compare(Code::Predicate::uge, here, limit), AD_ERROR_MEMORY,
               "the recursion is too deep for the stack");
    spend(1);
  }

  void poll() {
    code.callBack(offsetof(AdContext, poll), {});
    code.checkStatus();
  }

  void spend(int64_t cost) {
    Value budget = code.contextField(offsetof(AdContext, budget));
    Size left = Size(code.load(code.getI64Type(), budget)) - cost;
    code.store(code.integer(left), budget);
    code.when(code.compare(Code::Predicate::slt, left, 0), [&] { poll(); });
  }

  void pollIn(Operation *loop, Block &body) {
    bool isLong =
        body.walk([](Operation *op) {
              return isa<kernel::LaunchOp, LoopLikeOpInterface, func::CallOp, memref::CopyOp>(op) ||
                             isa<DestinationStyleOpInterface>(op)
                         ? WalkResult::interrupt()
                         : WalkResult::advance();
            })
            .wasInterrupted();
    code.setInsertionPointToStart(&body);
    auto counted = dyn_cast<scf::ForOp>(loop);
    if (isLong || !counted || counted.getConstantStep() != 1 ||
        !counted.getInductionVar().getType().isIndex())
      return spend(isLong ? longStepCost : 1);
    Size steps = Size(counted.getUpperBound()) - Size(counted.getLowerBound());
    if (steps.constant().value_or(INT64_MAX) < stepsPerPoll)
      return;
    Size phase(code.make<arith::AndIOp>(code.scalar(counted.getInductionVar()),
                                        code.integer(stepsPerPoll - 1)));
    code.when(code.compare(Code::Predicate::eq, phase, stepsPerPoll - 1), [&] { poll(); });
  }

  Value describeArrays(ValueRange values) {
    Value described = code.allocateWords(values.size() * sizeof(AdArray) / 8);
    for (auto [position, value] : llvm::enumerate(values)) {
      Value array = arrayAt(code, described, position);
      Value sizes = code.allocateWords(cast<MemRefType>(value.getType()).getRank());
      code.store(arrays.pointerOf(value), array);
      code.store(sizes, shapeField(array));
      storeShape(value, sizes);
    }
    return described;
  }

  Value addressOf(Value array, Value offset) {
    return code.at(arrays.pointerOf(array), getElementTypeOrSelf(array), Size(offset));
  }

  void emit(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](memref::AllocOp alloc) {
          memory.emitAllocation(code, arrays, alloc);
          defined.push_back(op);
        })
        .Case([&](memref::DeallocOp) { replaced.push_back(op); })
        .Case([&](memref::CopyOp moved) {
          copy(moved.getSource(), arrays.pointerOf(moved.getTarget()));
          replaced.push_back(op);
        })
        .Case<kernel::LaunchOp, kernel::ForallOp>([&](auto launch) {
          auto operands = llvm::map_to_vector(launch.getOperands(), [&](Value operand) {
            return isa<MemRefType>(operand.getType()) ? arrays.pointerOf(operand)
                                                      : code.scalar(operand);
          });
          hasKernels &= succeeded(kernels.emitLaunch(code, launch, operands, closure));
          launches.push_back(launch);
          launch->setOperands({});
        })
        .Case([&](kernel::LoadOp load) {
          load.replaceAllUsesWith(
              arrays.loadScalar(load.getType(), addressOf(load.getArray(), load.getOffset())));
          replaced.push_back(op);
        })
        .Case([&](kernel::StoreOp store) {
          arrays.storeScalar(store.getVector(), addressOf(store.getArray(), store.getOffset()));
          replaced.push_back(op);
        })
        .Case([&](kernel::HostCallOp call) {
          code.callBack(offsetof(AdContext, callHost),
                        {code.integer(int64_t(call.getId())), describeArrays(call.getInputs()),
                         describeArrays(call.getOutputs())});
          code.checkStatus();
          replaced.push_back(op);
        })
        .Case([&](kernel::RoutineOp call) {
          kernels.emitRoutine(code, call, describeArrays(call.getOperands()), symbols);
          replaced.push_back(op);
        })
        .Case([&](func::CallOp call) {
          if (symbols.lookup<func::FuncOp>(call.getCallee()).isDeclaration())
            return;
          call->insertOperands(0, code.argument(0));
          code.setInsertionPointAfter(call);
          code.checkStatus();
        })
        .Case([&](scf::ForOp loop) { pollIn(loop, *loop.getBody()); })
        .Case([&](scf::WhileOp loop) { pollIn(loop, *loop.getAfterBody()); })
        .Case([&](func::ReturnOp ending) {
          if (isEntry)
            storeResults(ending);
          // Later kernels are compared with these.
          for (Operation *launch : launches)
            launch->moveBefore(&launched, launched.end());
        });
  }

  func::FuncOp function;
  bool isEntry;
  KernelEmitter &kernels;
  SymbolTable &symbols;
  Block &launched;
  MemoryPlan memory;
  Code code;
  Arrays arrays;
  Value closure;
  /// False once a kernel has been refused.
  bool hasKernels = true;
  SmallVector<Operation *> replaced, defined, launches;
};

} // namespace

LogicalResult emitCode(ModuleOp module, const Target &target, bool profiles) {
  WalkResult unscheduled = module.walk([](kernel::NestOp nest) -> WalkResult {
    if (nest.getCycles() && (nest.getLoops() || nest.getProduct()))
      return success();
    return nest.emitOpError("has no schedule; run --ad-schedule-kernels first");
  });
  if (!unscheduled.wasInterrupted())
    unscheduled = module.walk([](kernel::ForallOp forall) -> WalkResult {
      if (forall.getCycles() && forall.getLanes())
        return success();
      return forall.emitOpError("has no schedule; run --ad-schedule-kernels first");
    });
  if (unscheduled.wasInterrupted())
    return failure();
  Block launched;
  Library library(module);
  KernelEmitter kernels(library, target, profiles);
  SymbolTable symbols(module);
  for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
    if (function.isDeclaration())
      continue;
    if (!function.isPrivate() && failed(checkSignature(function)))
      return failure();
    if (failed(FunctionEmitter(function, kernels, symbols, launched).run()))
      return failure();
  }
  return success();
}

} // namespace mlir::ad::codegen
