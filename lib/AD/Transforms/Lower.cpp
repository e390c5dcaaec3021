// Lowers the dialect to upstream ones, once no request is left.

#include "AD/Algorithms/Lowering.h"
#include "AD/Analysis/Calls.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Export/Export.h"
#include "AD/Transforms/DeadCode.h"
#include "AD/Transforms/Derivation.h"
#include "AD/Transforms/Guards.h"
#include "AD/Transforms/PlainProducts.h"
#include "AD/Upstream/Aliases.h"
#include "AD/Upstream/BufferCopies.h"
#include "AD/Upstream/LoopCarries.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

void ad::lowerLinearMarkers(Operation *root) {
  root->walk([](Operation *op) {
    if (auto sized = dyn_cast<SizedOp>(op))
      return replaceOp(op, sized.getInput());
    auto zero = dyn_cast<ZeroOp>(op);
    if (!zero)
      return;
    ImplicitLocOpBuilder b(op->getLoc(), op);
    auto tensor = dyn_cast<RankedTensorType>(zero.getType());
    Sizes sizes = tensor ? getMixedValues(tensor.getShape(), zero.getSizes(), b) : Sizes();
    replaceOp(op, createZero(b, zero.getType(), sizes));
  });
}

static void lowerToCall(Operation *op, bool hasBarriers) {
  ImplicitLocOpBuilder b(op->getLoc(), op);
  SmallVector<Value> operands(op->getOperands());
  if (auto checkpoint = dyn_cast<CheckpointOp>(op);
      checkpoint && checkpoint.getRepeats() && hasBarriers)
    for (Value &operand : operands)
      if (isDifferentiable(operand.getType()))
        operand = BarrierOp::create(b, operand);
  replaceOp(op, func::CallOp::create(b, op->getAttrOfType<FlatSymbolRefAttr>("callee"),
                                     op->getResultTypes(), operands)
                    .getResults());
}

/// Moves each derived function that has one use into its caller.
static void inlineDerivedFunctions(Program &program) {
  DenseMap<Operation *, SmallVector<Operation *, 1>> users;
  CallGraph calls(program.symbols);
  program.module.walk([&](Operation *op) {
    if (func::FuncOp callee = calls.getCallee(op))
      users[callee].push_back(op);
  });
  for (func::FuncOp function : llvm::to_vector(program.module.getOps<func::FuncOp>())) {
    ArrayRef<Operation *> uses = users[function];
    if (!program.isDerived(function) || uses.size() != 1 || !isa<func::CallOp>(uses[0]) ||
        function->isAncestor(uses[0]) || !function.getBody().hasOneBlock())
      continue;
    OpBuilder builder(uses[0]);
    replaceOp(uses[0], inlineBlock(builder, function.front(), uses[0]->getOperands()));
    program.erase(function);
  }
}

/// Also protects what `functions` call: a custom rule may return a result as a residual too, and
/// no run of the primal would show that fault.
static void protectBuffers(SetVector<func::FuncOp> functions, const CallGraph &calls) {
  BufferCopies copies(calls);
  for (size_t next = 0; next < functions.size(); ++next) {
    func::FuncOp function = functions[next];
    protectSlices(function);
    protectSwitches(function);
    protectWhileLoops(function);
    copies.insert(function);
    function.walk([&](func::CallOp call) { functions.insert(calls.getCallee(call)); });
  }
}

/// Lowers what only our own back end knows, and gives derived code the forms that others know.
static void lowerForOtherCompilers(Program &program, SetVector<func::FuncOp> derived,
                                   CallGraph &calls) {
  const DifferentiateOptions &options = program.options;
  // The passes of the single stages leave derived code too.
  for (func::FuncOp function : program.module.getOps<func::FuncOp>())
    function.walk([&](ScaleOp) { derived.insert(function); });
  for (func::FuncOp function : derived) {
    simplifyWindows(function);
    if (options.watchesPoles())
      unguardProducts(function, calls);
  }
  lowerRetries(program.module, options);
  lowerScales(program.module, options);
  for (func::FuncOp function : derived) {
    nameContractions(function);
    eraseDeadCode(function, calls);
  }
  protectBuffers(derived, calls);
  program.module.walk([&](Operation *op) {
    if (isa<ScatterAddOp, ScatterOp>(op))
      lowerScatter(op, options.consumer == Consumer::Iree);
  });
  llvm::for_each(derived, startSumsFromZero);
  trimLoneWindows(program.module);
  lowerAlgorithms(program.module, /*isParallel=*/false);
}

void ad::lowerDialect(Program &program) {
  const DifferentiateOptions &options = program.options;
  program.module.walk([](Operation *op) {
    if (isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp, CustomTransposeOp>(op))
      lowerToCall(op, false);
  });
  program.eraseUnusedFunctions();
  lowerLinearMarkers(program.module);
  SetVector<Operation *> changed;
  for (func::FuncOp function : program.module.getOps<func::FuncOp>())
    function.walk([&](func::CallOp call) {
      if (program.isDerived(program.lookup(call.getCalleeAttr())) && !program.isDerived(function))
        changed.insert(function);
    });
  inlineDerivedFunctions(program);

  program.module.walk([&](Operation *op) {
    op->removeDiscardableAttr(ADDialect::kCheckpointAttrName);
    op->removeDiscardableAttr(ADDialect::kExactZeroAttrName);
    if (options.lowerLinearOps) {
      op->removeDiscardableAttr(ADDialect::kReordersSumsAttrName);
      op->removeDiscardableAttr(ADDialect::kPureAttrName);
    }
    if (!options.strongZero && isAlgorithm(op))
      op->removeAttr("strong_zero");
    if (isa<StopGradientOp, WithTangentOfOp>(op) || (isa<BarrierOp>(op) && options.lowerLinearOps))
      replaceOp(op, op->getOperand(0));
    else if (isa<CheckpointOp>(op))
      lowerToCall(op, !options.lowerLinearOps);
    else if (isa<linalg::PackOp, linalg::UnPackOp, tensor::GatherOp, tensor::ScatterOp,
                 math::ClampFOp>(op) ||
             (isa<ScaleOp, SignOp>(op) && isa<TensorType>(op->getResult(0).getType())))
      decomposeAlways(op);
  });
  // A `math.clampf` on tensors has become one on scalars.
  program.module.walk([](math::ClampFOp op) { decomposeAlways(op); });
  lowerSigns(program.module);
  if (!options.lowerLinearOps)
    lowerRetries(program.module, options);

  CallGraph calls(program.symbols);
  SetVector<func::FuncOp> derived;
  for (func::FuncOp function : program.module.getOps<func::FuncOp>()) {
    if (!program.isDerived(function) && !changed.contains(function))
      continue;
    simplifyDerived(function, calls);
    protectLoops(function);
    derived.insert(function);
  }
  if (options.lowerLinearOps)
    lowerForOtherCompilers(program, derived, calls);
  else
    lowerScales(program.module, options);
  program.eraseUnusedFunctions();
}
