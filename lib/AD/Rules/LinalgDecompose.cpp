// Turns the loops of a structured op into `scf.for` where its other rules do not apply.

#include "AD/Analysis/Structured.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/LinalgOutputs.h"
#include "AD/Rules/Registration.h"
#include "AD/Upstream/Speculation.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// Whether the body may be recomputed, and is active only in scalar ops and in gathers.
static bool hasSimpleBody(linalg::LinalgOp op, DecomposeBuilder &b) {
  if (llvm::any_of(op->getOperandTypes(), llvm::IsaPred<VectorType, BaseMemRefType>))
    return false;
  for (Operation &nested : op.getBlock()->without_terminator()) {
    WalkResult effects = nested.walk([](Operation *inner) {
      bool isHarmless = isa<cf::AssertOp>(inner) ||
                        inner->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ||
                        isMemoryEffectFree(inner);
      return isHarmless ? WalkResult::advance() : WalkResult::interrupt();
    });
    if (effects.wasInterrupted() && nested.getNumResults() > 0)
      return false;
    if (llvm::none_of(nested.getResults(), [&](Value result) { return b.isActive(result); }))
      continue;
    if (nested.getNumRegions() > 0 ||
        llvm::any_of(nested.getResultTypes(), llvm::IsaPred<ShapedType>))
      return false;
  }
  return true;
}

/// The loops that every output is parallel in. They stay in a structured op, so that a general
/// combiner still runs on whole rows.
static BitVector findParallelLoops(linalg::LinalgOp op) {
  BitVector parallel(op.getNumLoops());
  for (auto [position, init] : llvm::enumerate(op.getDpsInitsMutable())) {
    AffineMap map = op.getMatchingIndexingMap(&init);
    BitVector used(op.getNumLoops());
    for (unsigned loop = 0; loop < used.size(); ++loop)
      used[loop] = map.isFunctionOfDim(loop);
    if (!map.isProjectedPermutation() || (position > 0 && used != parallel))
      return BitVector(op.getNumLoops());
    parallel = used;
  }
  return parallel;
}

static SmallVector<Value> cloneBody(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                                    ValueRange elements, ValueRange indices) {
  IRMapping mapping;
  mapping.map(op.getBlock()->getArguments(), elements);
  for (Operation &nested : op.getBlock()->without_terminator())
    cloneBodyOp(b, nested, mapping, indices);
  return llvm::map_to_vector(op.getBlock()->back().getOperands(),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

static SmallVector<Value> loopOverReductions(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                                             const Sizes &loops, const BitVector &parallel) {
  Sizes reductions;
  for (auto [loop, size] : llvm::enumerate(loops))
    if (!parallel[loop])
      reductions.push_back(size);
  return createLoopNest(
      b, reductions, op.getDpsInits(), [&](ValueRange indices, ValueRange carries) {
        SmallVector<Value> bound(loops.size());
        llvm::SmallBitVector dropped(loops.size());
        for (size_t loop = 0, next = 0; loop < loops.size(); ++loop) {
          dropped[loop] = !parallel[loop];
          if (dropped[loop])
            bound[loop] = indices[next++];
        }
        GenericBuilder step(b, getRunningLoops(loops, bound));
        SmallVector<Value> elements;
        for (OpOperand *input : op.getDpsInputOperands())
          elements.push_back(
              step.read({input->get(), op.getMatchingIndexingMap(input)}, loops, bound));
        for (auto [init, carry] : llvm::zip_equal(op.getDpsInitsMutable(), carries))
          elements.push_back(
              step.addOutput(carry, compressDims(op.getMatchingIndexingMap(&init), dropped)));
        return step.yield(cloneBody(b, op, elements, step.getIndices(bound)),
                          /*keepsEffects=*/true);
      });
}

static SmallVector<Value> loopOverElements(ImplicitLocOpBuilder &b, linalg::LinalgOp op,
                                           const Sizes &loops) {
  // A sum to one element is carried as a scalar. A result that is written once starts from nothing,
  // so that the old values that its body reads do not seem to depend on the new ones.
  SmallVector<Value> inits;
  auto isScalar = [&](OpOperand &init) { return op.getRank(&init) == 0; };
  for (OpOperand &init : op.getDpsInitsMutable()) {
    if (isScalar(init))
      inits.push_back(tensor::ExtractOp::create(b, init.get(), ValueRange()));
    else if (writesEachElementOnce(op, &init))
      inits.push_back(createEmpty(b, init.get().getType(), getSizes(b, init.get())));
    else
      inits.push_back(init.get());
  }
  SmallVector<Value> results =
      createLoopNest(b, loops, inits, [&](ValueRange indices, ValueRange carries) {
        auto getPosition = [&](OpOperand &operand) {
          return applyMap(b, op.getMatchingIndexingMap(&operand), indices);
        };
        auto read = [&](Value value, OpOperand &operand) -> Value {
          if (!isa<TensorType>(value.getType()))
            return value;
          return tensor::ExtractOp::create(b, value, getPosition(operand));
        };
        SmallVector<Value> elements;
        for (OpOperand *input : op.getDpsInputOperands())
          elements.push_back(read(input->get(), *input));
        for (auto [init, carry] : llvm::zip_equal(op.getDpsInitsMutable(), carries))
          elements.push_back(read(writesEachElementOnce(op, &init) ? init.get() : carry, init));
        SmallVector<Value> next = cloneBody(b, op, elements, indices);
        for (auto [init, carry, value] : llvm::zip_equal(op.getDpsInitsMutable(), carries, next))
          if (!isScalar(init))
            value = tensor::InsertOp::create(b, value, carry, getPosition(init));
        return next;
      });
  for (auto [init, result] : llvm::zip_equal(op.getDpsInitsMutable(), results))
    if (isScalar(init))
      result = tensor::FromElementsOp::create(b, init.get().getType(), result);
  return results;
}

/// Loops would share a tie by halves, step after step. So an extremum that only stands beside a
/// general combiner is taken from a copy of the op, in which nothing else is active.
static LogicalResult separateExtrema(linalg::LinalgOp op, DecomposeBuilder &b) {
  if (llvm::none_of(op->getResults(), [&](OpResult result) {
        return !result.use_empty() &&
               Output(op, result.getResultNumber()).combiner == Combiner::General;
      }))
    return failure();
  Operation *copy = nullptr;
  for (OpResult result : op->getResults()) {
    Output output(op, result.getResultNumber());
    bool isIndependent = output.running.hasOneUse() && output.yielded.hasOneUse();
    if (result.use_empty() || !b.isActive(result) || output.combiner != Combiner::Extremum ||
        !isIndependent)
      continue;
    copy = copy ? copy : b.clone(*op);
    result.replaceAllUsesWith(copy->getResult(result.getResultNumber()));
  }
  return success(copy != nullptr);
}

/// Whether the op reads a tensor from outside `op` that has a first element.
static bool isReadOfTable(Operation *nested, linalg::LinalgOp op) {
  auto read = dyn_cast<tensor::ExtractOp>(nested);
  RankedTensorType type = read ? read.getTensor().getType() : nullptr;
  return type && type.hasStaticShape() && type.getNumElements() > 0 &&
         !op->getRegion(0).isAncestor(read.getTensor().getParentRegion());
}

/// A branch that guards a gather becomes a `select`, and the side that is not taken reads the first
/// element. The adjoint is then a scatter, and not a loop over every element.
static LogicalResult flattenGuardedGathers(linalg::LinalgOp op, DecomposeBuilder &b) {
  SmallVector<scf::IfOp> branches;
  for (scf::IfOp branch : op.getBlock()->getOps<scf::IfOp>()) {
    bool gathers = false;
    WalkResult isSafe = branch.walk([&](Operation *nested) -> WalkResult {
      if (isReadOfTable(nested, op)) {
        gathers |= b.isActive(nested->getResult(0));
        return success();
      }
      return success(isa<scf::IfOp, scf::YieldOp>(nested) ||
                     (nested->getNumRegions() == 0 && isSafeToSpeculate(nested) &&
                      llvm::none_of(nested->getOperandTypes(), llvm::IsaPred<ShapedType>)));
    });
    if (gathers && !isSafe.wasInterrupted())
      branches.push_back(branch);
  }
  for (scf::IfOp outer : branches) {
    outer.walk([&](scf::IfOp branch) {
      if (branch.getNumResults() == 0)
        return branch.erase();
      Value condition = branch.getCondition();
      std::array<SmallVector<Value>, 2> sides;
      for (auto [side, region] : llvm::enumerate(branch->getRegions())) {
        for (tensor::ExtractOp read : region.getOps<tensor::ExtractOp>()) {
          b.setInsertionPoint(read);
          Value zero = Index(b, 0).getValue();
          for (OpOperand &index : read.getIndicesMutable())
            index.set(arith::SelectOp::create(b, condition, side == 0 ? index.get() : zero,
                                              side == 0 ? zero : index.get()));
        }
        b.setInsertionPoint(branch);
        sides[side] = inlineBlock(b, region.front(), {});
      }
      for (auto [taken, other] : llvm::zip_equal(sides[0], sides[1]))
        taken = arith::SelectOp::create(b, condition, taken, other);
      replaceOp(branch, sides[0]);
    });
  }
  return success(!branches.empty());
}

static LogicalResult decomposeStructured(linalg::LinalgOp op, DecomposeBuilder &b) {
  if (b.isForBatch() || op->getNumResults() != op.getNumDpsInits() ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<BaseMemRefType>))
    return failure();
  // Without the strong zero, a slope on the side that is not taken could turn a sum into NaN.
  if (b.hasStrongZero() && succeeded(flattenGuardedGathers(op, b)))
    return success();
  bool isSimple = hasSimpleBody(op, b);
  if (isSimple && llvm::none_of(op->getResults(), [&](OpResult result) {
        return b.isActive(result) &&
               Output(op, result.getResultNumber()).combiner == Combiner::General;
      }))
    return failure();
  if (isSimple && succeeded(separateExtrema(op, b)))
    return success();
  Sizes loops = getLoopSizes(op, [&](Value operand) { return getSizes(b, operand); });
  if (llvm::any_of(loops, isZeroInteger))
    return b.replace(op, llvm::to_vector_of<Value>(op.getDpsInits()));
  BitVector parallel = findParallelLoops(op);
  return b.replace(op, isSimple && parallel.any() ? loopOverReductions(b, op, loops, parallel)
                                                  : loopOverElements(b, op, loops));
}

/// The maximum only shifts the exponents, and the result does not depend on it.
static LogicalResult decomposeSoftmax(linalg::SoftmaxOp op, DecomposeBuilder &b) {
  auto type = dyn_cast<RankedTensorType>(op.getInput().getType());
  if (!type || op->getNumResults() != 1)
    return failure();
  Sizes sizes = getSizes(b, op.getInput()), rowSizes = sizes;
  rowSizes.erase(rowSizes.begin() + op.getDimension());
  AffineMap all = b.getMultiDimIdentityMap(type.getRank()), row = all.dropResult(op.getDimension());
  Type element = type.getElementType(), wide = getAccumulatorType(element);

  Value lowest = createFilled(b, getTensorType(rowSizes, element), rowSizes,
                              createConstant(b, element, -HUGE_VAL));
  GenericBuilder largest(b, sizes);
  Value candidate = largest.read(op.getInput(), all);
  Value shift =
      largest.yield({arith::MaximumFOp::create(b, largest.addOutput(lowest, row), candidate)})[0];
  shift = StopGradientOp::create(b, shift);

  GenericBuilder exponential(b, sizes);
  Scalar x(b, convertElements(b, exponential.read(op.getInput(), all), wide));
  Scalar top(b, convertElements(b, exponential.read(shift, row), wide));
  Value powers = exponential.collect((x - top).apply<math::ExpOp>().getValue());
  GenericBuilder total(b, sizes);
  Value sums = total.accumulate(total.read(powers, all),
                                {nullptr, getTensorType(rowSizes, wide), rowSizes}, row);
  GenericBuilder quotient(b, sizes);
  Scalar power(b, quotient.read(powers, all));
  Value y =
      quotient.collect(convertElements(b, (power / Scalar(b, quotient.read(sums, row))).getValue(),
                                       getElementTypeOrSelf(op.getOutput())));
  return b.replace(op, castTo(b, y, op->getResult(0).getType()));
}

void ad::attachLinalgDecomposeRules(MLIRContext *context) {
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (name.hasInterface<linalg::LinalgOp>())
      attachRule<decomposeStructured>(name);
  attachRule<decomposeSoftmax>(context);
}
