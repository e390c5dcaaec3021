// The transpose of a structured op is one nest for each linear value that it reads: the transposed
// body, with the indexing maps of that value and of the results exchanged.

#include "AD/Analysis/Structured.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/LinalgOutputs.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

static void checkStructured(linalg::LinalgOp op, LinearityCheck &check) {
  for (auto [result, init] : llvm::zip(op->getResults(), op.getDpsInitsMutable())) {
    if (!check.isLinear(result))
      continue;
    check.requireTerms(op.getBlock()->back().getOperand(result.getResultNumber()));
    if (!writesEachElementOnce(op, &init))
      check.requireTerms(init.get());
  }
  if (op->getNumResults() == 0)
    for (Value operand : op->getOperands())
      check.requireResidual(operand);
}

namespace {

class StructuredTranspose {
public:
  StructuredTranspose(linalg::LinalgOp op, TransposeBuilder &b) : op(op), b(b) {
    loops = getLoopSizes(op, [&](Value operand) { return b.getSizes(operand); });
    for (OpResult result : op->getResults())
      if (b.getCotangent(result))
        outputs.emplace_back(op, result.getResultNumber());
    visitUsedValuesDefinedAbove(op->getRegions(), [&](OpOperand *use) {
      if (!b.isLinear(use->get()))
        return;
      if (auto gather = dyn_cast<tensor::ExtractOp>(use->getOwner()))
        gathers.push_back(gather);
      else
        scalars.insert(use->get());
    });
  }

  LogicalResult emit() {
    for (const Output &output : outputs)
      if (output.combiner == Combiner::Sum)
        b.addCotangent(output.init, b.getCotangent(output.result));
    for (OpOperand &operand : op->getOpOperands()) {
      Value argument = op.getMatchingBlockArgument(&operand);
      bool isRead = op.isDpsInput(&operand) || writesEachElementOnce(op, &operand);
      if (isRead && b.isLinear(operand.get()) && !argument.use_empty() &&
          failed(emitAdjoint(operand.get(), argument, op.getMatchingIndexingMap(&operand))))
        return failure();
    }
    for (Value scalar : scalars)
      if (failed(emitAdjoint(scalar, scalar, AffineMap::get(loops.size(), 0, b.getContext()))))
        return failure();
    for (tensor::ExtractOp gather : gathers)
      if (failed(emitScatter(gather)))
        return failure();
    return success();
  }

private:
  /// Emits the transposed body, and gives the cotangent of one value that it reads.
  FailureOr<Value> emitBody(GenericBuilder &nest, Value element) {
    for (OpOperand &operand : op->getOpOperands())
      if (Value argument = op.getMatchingBlockArgument(&operand); !b.isLinear(argument))
        b.map(argument, nest.read(b.lookup(operand.get()), op.getMatchingIndexingMap(&operand)));
    b.emitResiduals(*op.getBlock());
    SmallVector<Value> outside;
    for (Value scalar : scalars) {
      outside.push_back(nest.outside([&] { return b.getSum(scalar); }));
      b.setCotangent(scalar, nullptr);
    }
    for (const Output &output : outputs)
      b.addCotangent(output.yielded, nest.read(b.getCotangent(output.result), output.map));
    if (failed(b.emitTranspose(*op.getBlock(), llvm::IsaPred<tensor::ExtractOp>)))
      return failure();
    Value term = b.getSum(element);
    for (auto [scalar, cotangent] : llvm::zip_equal(scalars, outside))
      b.setCotangent(scalar, cotangent);
    return term;
  }

  LogicalResult emitAdjoint(Value operand, Value element, AffineMap map) {
    auto type = dyn_cast<RankedTensorType>(operand.getType());
    Type kept = b.getSumElement(operand);
    Destination destination{nullptr, RankedTensorType::get({}, kept), {}};
    if (type)
      destination = {b.getSum(operand), type.clone(kept), b.getSizes(operand)};
    GenericBuilder nest(b, loops);
    FailureOr<Value> term = emitBody(nest, element);
    if (failed(term) || !*term)
      return term;
    if (kept != element.getType())
      term = convertElements(b, *term, kept);
    Value sum = nest.accumulate(*term, destination, map);
    if (type)
      b.setCotangent(operand, sum);
    else
      b.addCotangent(operand, tensor::ExtractOp::create(b, sum, ValueRange()));
    return success();
  }

  /// The ops of the body that the position of a gather needs, in order.
  SmallVector<Operation *> findPositionOps(tensor::ExtractOp gather, DenseSet<Value> &needed) {
    needed.insert_range(gather.getIndices());
    SmallVector<Operation *> ops;
    for (Operation &nested : llvm::reverse(*op.getBlock())) {
      if (llvm::none_of(nested.getResults(), [&](Value result) { return needed.contains(result); }))
        continue;
      ops.push_back(&nested);
      nested.walk([&](Operation *user) { needed.insert_range(user->getOperands()); });
    }
    std::reverse(ops.begin(), ops.end());
    return ops;
  }

  LogicalResult emitScatter(tensor::ExtractOp gather) {
    DenseSet<Value> needed;
    SmallVector<Operation *> positionOps = findPositionOps(gather, needed);
    // The updates are summed over the loops that the position does not depend on.
    llvm::SmallBitVector isSummed(loops.size(), true);
    for (Operation *nested : positionOps)
      nested->walk([&](linalg::IndexOp index) { isSummed.reset(index.getDim()); });
    for (OpOperand &operand : op->getOpOperands())
      if (needed.contains(op.getMatchingBlockArgument(&operand)))
        isSummed &= getUnusedDimsBitVector(op.getMatchingIndexingMap(&operand));
    // An empty sum has no position, so one that may be empty stays in the updates.
    for (auto [loop, size] : llvm::enumerate(loops))
      if (getConstantIntValue(size).value_or(0) == 0)
        isSummed.reset(loop);
    AffineMap map = b.getMultiDimIdentityMap(loops.size()).dropResults(isSummed);
    Sizes sizes = applyPermutationMap(map, ArrayRef(loops));

    Value table = gather.getTensor();
    Type wide = b.getSumElement(table);
    Value updates;
    {
      GenericBuilder nest(b, loops);
      FailureOr<Value> term = emitBody(nest, gather);
      if (failed(term) || !*term)
        return term;
      updates = nest.accumulate(convertElements(b, *term, wide),
                                {nullptr, getTensorType(sizes, wide), sizes}, map);
    }
    Value sums = createScatterAdd(b, updates, b.getSumOrZero(table), [&](ValueRange kept) {
      SmallVector<Value> indices = applyMap(b, inverseAndBroadcastProjectedPermutation(map), kept);
      IRMapping mapping;
      for (Value value : needed)
        if (!op->getRegion(0).isAncestor(value.getParentRegion()))
          mapping.map(value, b.lookup(value));
      for (OpOperand &operand : op->getOpOperands()) {
        Value argument = op.getMatchingBlockArgument(&operand);
        if (!needed.contains(argument))
          continue;
        Value input = b.lookup(operand.get());
        if (isa<TensorType>(input.getType()))
          input = tensor::ExtractOp::create(
              b, input, applyMap(b, op.getMatchingIndexingMap(&operand), indices));
        mapping.map(argument, input);
      }
      for (Operation *nested : positionOps)
        cloneBodyOp(b, *nested, mapping, indices);
      return llvm::map_to_vector(gather.getIndices(),
                                 [&](Value index) { return mapping.lookup(index); });
    });
    b.setCotangent(table, sums);
    return success();
  }

  linalg::LinalgOp op;
  TransposeBuilder &b;
  Sizes loops;
  SmallVector<Output, 1> outputs;
  SetVector<Value> scalars;
  SmallVector<tensor::ExtractOp> gathers;
};

} // namespace

static LogicalResult transposeStructured(linalg::LinalgOp op, TransposeBuilder &b) {
  return StructuredTranspose(op, b).emit();
}

void ad::attachLinalgTransposeRules(MLIRContext *context) {
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (name.hasInterface<linalg::LinalgOp>())
      attachRule<transposeStructured, checkStructured>(name);
}
