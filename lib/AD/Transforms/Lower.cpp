// Lowers the dialect to upstream ones, once no request is left.

#include "AD/Support/Aliases.h"
#include "AD/Support/Loops.h"
#include "AD/Support/Scalars.h"
#include "AD/Support/Values.h"
#include "AD/Transforms/BufferCopies.h"
#include "AD/Transforms/Derivation.h"
#include "AD/Transforms/Workarounds.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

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

/// Whether the product is that of a matrix-matrix product or a convolution. Those go unguarded, so
/// that any back end recognises them.
static bool isInContraction(ScaleOp op) {
  auto generic = dyn_cast<linalg::GenericOp>(op->getParentOp());
  if (!generic || op.getDivide() || !op->hasOneUse() || !isa<arith::AddFOp>(*op->user_begin()) ||
      generic.getNumDpsInits() != 1 || generic.getNumReductionLoops() == 0)
    return false;
  SmallVector<AffineMap, 2> maps;
  for (Value factor : op->getOperands()) {
    if (auto widened = factor.getDefiningOp<arith::ExtFOp>())
      factor = widened.getIn();
    auto element = dyn_cast<BlockArgument>(factor);
    if (!element || element.getOwner() != op->getBlock())
      return false;
    maps.push_back(generic.getMatchingIndexingMap(generic.getMatchingOpOperand(element)));
  }
  AffineMap output = generic.getIndexingMapsArray().back();
  SmallVector<int64_t> sizes = generic.getStaticLoopRanges();
  auto hasOwnLoop = [&](AffineMap own, AffineMap other) {
    return llvm::any_of(llvm::seq(sizes.size()), [&](size_t loop) {
      return sizes[loop] != 1 && output.isFunctionOfDim(loop) && own.isFunctionOfDim(loop) &&
             !other.isFunctionOfDim(loop);
    });
  };
  return hasOwnLoop(maps[0], maps[1]) && hasOwnLoop(maps[1], maps[0]);
}

static Value createPlainScale(ImplicitLocOpBuilder &b, Value lhs, Value rhs, bool divides) {
  return (divides ? Scalar(b, lhs) / Scalar(b, rhs) : Scalar(b, lhs) * Scalar(b, rhs)).getValue();
}

// A factor is replaced only where it is not finite and the other is 0, so that the finite
// derivatives of the product survive a later differentiation.
static Value createGuardedScale(ImplicitLocOpBuilder &b, Scalar lhs, Scalar rhs, bool divides) {
  using Predicate = arith::CmpFPredicate;
  Scalar infinity = lhs.like(HUGE_VAL), zero = lhs.like(0);
  auto isNotFinite = [&](Scalar x) { return abs(x).compare(Predicate::UEQ, infinity); };
  Scalar absorbs = divides ? abs(rhs) == infinity : rhs == zero;
  Scalar isSingular = divides ? rhs.compare(Predicate::UEQ, zero) : isNotFinite(rhs);
  Scalar safeLhs = where(absorbs & isNotFinite(lhs), zero, lhs);
  Scalar safeRhs = where((lhs == zero) & isSingular, lhs.like(divides ? 1 : 0), rhs);
  return createPlainScale(b, safeLhs.getValue(), safeRhs.getValue(), divides);
}

/// The unguarded product is NaN just where the chain rule gives one or absorbs an infinity.
static void assertNoNan(ScaleOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Scalar product(b, createPlainScale(b, op.getLhs(), op.getRhs(), op.getDivide()));
  Value isNumber = (product == product).getValue();
  if (auto vector = dyn_cast<VectorType>(isNumber.getType())) {
    isNumber = vector::ShapeCastOp::create(
        b, VectorType::get(vector.getNumElements(), b.getI1Type()), isNumber);
    isNumber = vector::ReductionOp::create(b, vector::CombiningKind::AND, isNumber);
  }
  std::string message;
  llvm::raw_string_ostream stream(message);
  if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>())
    stream << place.getFilename().getValue() << ":" << place.getLine() << ":" << place.getColumn()
           << ": ";
  stream << "the derivative is NaN here, or 0 times infinity";
  cf::AssertOp::create(b, isNumber, message);
}

static void lowerScale(ScaleOp op, const DifferentiateOptions &options) {
  if (options.checkNumerics)
    assertNoNan(op);
  if (options.strongZero && !options.lowerLinearOps)
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  replaceOp(op, options.strongZero && !isInContraction(op)
                    ? createGuardedScale(b, {b, op.getLhs()}, {b, op.getRhs()}, op.getDivide())
                    : createPlainScale(b, op.getLhs(), op.getRhs(), op.getDivide()));
}

static void lowerScatterAdd(ScatterAddOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Sizes sizes = getSizes(b, op.getUpdates());
  replaceOp(op, createLoopNest(b, sizes, op.getDest(), [&](ValueRange indices, ValueRange sums) {
              SmallVector<Value> position = inlineBlock(b, *op.getBody(), indices);
              Value old = tensor::ExtractOp::create(b, sums[0], position);
              Value sum = createSum(b, old, tensor::ExtractOp::create(b, op.getUpdates(), indices));
              return SmallVector<Value>{tensor::InsertOp::create(b, sum, sums[0], position)};
            }));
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
    if (options.lowerLinearOps) {
      op->removeDiscardableAttr(ADDialect::kReordersSumsAttrName);
      op->removeDiscardableAttr(ADDialect::kPureAttrName);
    }
    if (isa<StopGradientOp>(op) || (isa<BarrierOp>(op) && options.lowerLinearOps))
      replaceOp(op, op->getOperand(0));
    else if (isa<CheckpointOp>(op))
      lowerToCall(op, !options.lowerLinearOps);
    else if (isa<linalg::PackOp, linalg::UnPackOp, tensor::GatherOp, tensor::ScatterOp,
                 math::ClampFOp>(op) ||
             (isa<ScaleOp>(op) && isa<TensorType>(op->getResult(0).getType())))
      decomposeAlways(op);
  });
  // A `math.clampf` on tensors has become one on scalars.
  program.module.walk([](math::ClampFOp op) { decomposeAlways(op); });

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
    protectBuffers(derived, calls);
  program.module.walk([&](Operation *op) {
    if (auto scale = dyn_cast<ScaleOp>(op))
      lowerScale(scale, options);
    else if (auto scatter = dyn_cast<ScatterAddOp>(op); scatter && options.lowerLinearOps)
      lowerScatterAdd(scatter);
  });
  program.eraseUnusedFunctions();
}
