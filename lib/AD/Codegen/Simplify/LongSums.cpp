// Keeps the error of the long sums that no kernel takes from growing with their length.

#include "Simplify/Rewrites.h"

#include "AD/Builders/Inline.h"
#include "AD/Builders/Loops.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

/// The terms that a running sum takes. In f32 it is then off by a few parts in a million at worst.
constexpr int64_t termsPerBlock = 256;
/// A loop that is known to take no more steps than this stays whole, since its products can then
/// be batched and its indices proven in range.
constexpr int64_t mostUnblockedSteps = 1024;

/// The element type in doubles, or null if it is no float.
Type widest(Type type) {
  Type element = getElementTypeOrSelf(type), wide = Float64Type::get(type.getContext());
  if (!isDifferentiable(type))
    return nullptr;
  return isa<ComplexType>(element) ? ComplexType::get(wide) : wide;
}

bool isSmall(Type type) {
  auto shaped = dyn_cast<ShapedType>(type);
  return !shaped || (shaped.hasStaticShape() && shaped.getNumElements() <= termsPerBlock);
}

SmallVector<OpOperand *> getDataUses(Value value) {
  return llvm::filter_to_vector(llvm::make_pointer_range(value.getUses()), [](OpOperand *use) {
    return !isa<tensor::DimOp>(use->getOwner());
  });
}

OpOperand *skipAdditions(Value value, bool mayAddToParts);

/// `sum` plus something, if that is all that `use` of it makes.
Value findAddition(OpOperand &use, bool mayAddToParts) {
  Operation *op = use.getOwner();
  auto endsAt = [&](Value start, OpOperand &end) {
    return skipAdditions(start, mayAddToParts) == &end;
  };
  if (isa<arith::AddFOp, complex::AddOp, tensor::CastOp>(op) ||
      (isa<arith::SubFOp, complex::SubOp>(op) && use.getOperandNumber() == 0) ||
      (isa<ScatterAddOp>(op) && cast<ScatterAddOp>(op).isDpsInit(&use) && mayAddToParts))
    return op->getResult(0);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op); structured && structured.isDpsInit(&use)) {
    OpResult result = structured.getTiedOpResult(&use);
    if (endsAt(structured.getMatchingBlockArgument(&use),
               structured.getBlock()->back().getOpOperand(result.getResultNumber())))
      return result;
  }
  if (auto loop = dyn_cast<scf::ForOp>(op))
    if (BlockArgument carry = loop.getTiedLoopRegionIterArg(&use);
        carry && endsAt(carry, *loop.getTiedLoopYieldedValue(carry)))
      return loop.getTiedLoopResult(carry);
  return nullptr;
}

/// The tensor with a part added to, if that is what the two uses of it make.
Value findAdditionToPart(Operation *read, Operation *write, Value tensor) {
  auto isSame = [](OpFoldResult a, OpFoldResult b) { return a == b; };
  auto slice = dyn_cast<tensor::ExtractSliceOp>(read);
  auto insertSlice = dyn_cast<tensor::InsertSliceOp>(write);
  auto element = dyn_cast<tensor::ExtractOp>(read);
  auto insert = dyn_cast<tensor::InsertOp>(write);
  bool agree = slice && insertSlice
                   ? slice.isSameAs(insertSlice, isSame)
                   : element && insert && llvm::equal(element.getIndices(), insert.getIndices());
  return agree && write->getOperand(1) == tensor &&
                 skipAdditions(read->getResult(0), true) == &write->getOpOperand(0)
             ? write->getResult(0)
             : Value();
}

/// The result of a branch, if each of its sides only adds to `sum` and yields it there.
Value findAdditionInBranch(ArrayRef<OpOperand *> uses, bool mayAddToParts);

/// Follows the uses of `sum` while they only add to it, and gives the one use that is then left.
OpOperand *skipAdditions(Value sum, SmallVector<OpOperand *> uses, bool mayAddToParts) {
  while (true) {
    Value next;
    if (uses.size() == 1)
      next = findAddition(*uses[0], mayAddToParts);
    for (int first : {0, 1})
      if (!next && uses.size() == 2 && mayAddToParts)
        next = findAdditionToPart(uses[first]->getOwner(), uses[1 - first]->getOwner(), sum);
    if (!next && uses.size() > 1)
      next = findAdditionInBranch(uses, mayAddToParts);
    if (!next)
      return uses.size() == 1 ? uses[0] : nullptr;
    uses = getDataUses(sum = next);
  }
}

OpOperand *skipAdditions(Value value, bool mayAddToParts) {
  return skipAdditions(value, getDataUses(value), mayAddToParts);
}

Value findAdditionInBranch(ArrayRef<OpOperand *> uses, bool mayAddToParts) {
  auto holds = [](Region &side) {
    return [&side](OpOperand *use) { return side.isAncestor(use->getOwner()->getParentRegion()); };
  };
  auto branch = uses[0]->getOwner()->getParentOfType<scf::IfOp>();
  while (branch && !llvm::all_of(uses, [&](OpOperand *use) {
           return branch->isProperAncestor(use->getOwner());
         }))
    branch = branch->getParentOfType<scf::IfOp>();
  if (!branch || llvm::any_of(branch->getRegions(),
                              [&](Region &side) { return llvm::none_of(uses, holds(side)); }))
    return nullptr;
  SmallVector<unsigned, 2> positions;
  for (Region &side : branch->getRegions()) {
    OpOperand *end =
        skipAdditions(uses[0]->get(), llvm::filter_to_vector(uses, holds(side)), mayAddToParts);
    if (!end || end->getOwner() != side.front().getTerminator())
      return nullptr;
    positions.push_back(end->getOperandNumber());
  }
  return llvm::all_equal(positions) ? branch.getResult(positions[0]) : Value();
}

/// Each block of steps sums from zero, and an outer loop adds the blocks up in doubles.
void splitIntoBlocks(scf::ForOp loop, ArrayRef<unsigned> sums) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  SmallVector<Value> starts(loop.getInitArgs()), inits = starts;
  for (unsigned position : sums) {
    Value start = starts[position];
    auto shaped = dyn_cast<ShapedType>(start.getType());
    Type wide = widest(start.getType());
    inits[position] = createZero(b, shaped ? shaped.clone(wide) : wide, getSizes(b, start));
  }
  scf::ForOp blocks = createFor(b, loop.getLowerBound(), loop.getUpperBound(), inits);
  b.setInsertionPoint(blocks);
  blocks.setStep(Index(b, termsPerBlock).getValue());
  SmallVector<Value> results(blocks.getResults());
  b.setInsertionPointAfter(blocks);
  for (unsigned position : sums)
    results[position] =
        createSum(b, convertElements(b, results[position], getElementTypeOrSelf(starts[position])),
                  starts[position]);
  loop.replaceAllUsesWith(results);

  b.setInsertionPointToEnd(blocks.getBody());
  inits.assign(blocks.getRegionIterArgs().begin(), blocks.getRegionIterArgs().end());
  for (unsigned position : sums)
    inits[position] = createZeroLike(b, starts[position]);
  Index first(b, blocks.getInductionVar());
  loop.setUpperBound((first + termsPerBlock).min(loop.getUpperBound()).getValue());
  loop.setLowerBound(first.getValue());
  loop.getInitArgsMutable().assign(inits);
  loop->moveBefore(blocks.getBody(), blocks.getBody()->end());
  results.assign(loop.result_begin(), loop.result_end());
  for (unsigned position : sums)
    results[position] =
        createSum(b, blocks.getRegionIterArgs()[position],
                  convertElements(b, results[position], widest(results[position].getType())));
  scf::YieldOp::create(b, results);
}

/// The carries that `loop` only adds to, and that are worth a pass after each block.
SmallVector<unsigned> findLongSums(scf::ForOp loop) {
  std::optional<APInt> steps = loop.getStaticTripCount();
  if ((steps && steps->ule(mostUnblockedSteps)) || loop.getConstantStep() != 1 ||
      !loop.getInductionVar().getType().isIndex())
    return {};
  // Such a loop is mostly short, and entered often.
  bool isInner = !steps && loop->getParentOfType<LoopLikeOpInterface>();
  return llvm::filter_to_vector(llvm::seq(loop.getNumResults()), [&](unsigned position) {
    BlockArgument carry = loop.getRegionIterArgs()[position];
    Type type = carry.getType();
    OpOperand *yielded = loop.getTiedLoopYieldedValue(carry);
    return widest(type) && yielded->get() != carry && (!isInner || isSmall(type)) &&
           skipAdditions(carry, isSmall(type)) == yielded;
  });
}

/// Gives `init` of `op` the widest type, and its result the old one again.
void widenDestination(DestinationStyleOpInterface op, OpOperand &init) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  OpResult result = op.getTiedOpResult(&init);
  Type narrow = getElementTypeOrSelf(result);
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(result.getUses()));
  init.set(convertElements(b, init.get(), widest(narrow)));
  result.setType(init.get().getType());
  b.setInsertionPointAfter(op);
  Value narrowed = convertElements(b, result, narrow);
  for (OpOperand *use : uses)
    use->set(narrowed);
}

bool isNarrow(Value value) {
  return widest(value.getType()) && widest(value.getType()) != getElementTypeOrSelf(value);
}

/// The addition by which `op` sums more terms than a block's into `init`, if there is one.
Operation *findLongAddition(linalg::LinalgOp op, OpOperand &init) {
  double terms = 1;
  AffineMap map = op.getMatchingIndexingMap(&init);
  for (auto [loop, size] : llvm::enumerate(op.getStaticLoopRanges()))
    if (!map.isFunctionOfDim(loop))
      terms *= ShapedType::isDynamic(size) ? INFINITY : double(size);
  Value running = op.getMatchingBlockArgument(&init);
  if (!(terms > termsPerBlock) || !isNarrow(running) || !running.hasOneUse())
    return nullptr;
  Operation *addition = *running.user_begin();
  OpOperand &yielded =
      op.getBlock()->back().getOpOperand(op.getTiedOpResult(&init).getResultNumber());
  return isa<arith::AddFOp, complex::AddOp>(addition) && addition->hasOneUse() &&
                 yielded.get() == addition->getResult(0)
             ? addition
             : nullptr;
}

void widenReductions(linalg::LinalgOp op) {
  if (!op.hasPureTensorSemantics() || llvm::none_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
        return op->getNumOperands() == op.getBlock()->getNumArguments() &&
               findLongAddition(op, init);
      }))
    return;
  IRRewriter rewriter(op);
  if (FailureOr<linalg::GenericOp> generic = linalg::generalizeNamedOp(rewriter, op);
      succeeded(generic))
    op = *generic;
  for (OpOperand &init : op.getDpsInitsMutable()) {
    Operation *addition = findLongAddition(op, init);
    if (!addition)
      continue;
    Value running = op.getMatchingBlockArgument(&init);
    Value term = addition->getOperand(addition->getOperand(0) == running ? 1 : 0);
    running.setType(widest(running.getType()));
    ImplicitLocOpBuilder b(addition->getLoc(), addition);
    replaceOp(addition, createSum(b, running, convertElements(b, term, running.getType())));
    widenDestination(cast<DestinationStyleOpInterface>(*op), init);
  }
}

void widenScatter(ScatterAddOp op) {
  RankedTensorType updates = op.getUpdates().getType();
  if (!isNarrow(op) || (updates.hasStaticShape() && updates.getNumElements() <= termsPerBlock) ||
      (!isSmall(op.getType()) && op->getParentOfType<LoopLikeOpInterface>()))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  op.getUpdatesMutable().set(convertElements(b, op.getUpdates(), widest(updates)));
  widenDestination(op, op.getDestMutable());
}

} // namespace

void sumStepsInBlocks(Operation *root) {
  SmallVector<std::pair<scf::ForOp, SmallVector<unsigned>>> found;
  root->walk<WalkOrder::PreOrder>([&](scf::ForOp loop) {
    if (loop->removeDiscardableAttr(ADDialect::kReordersSumsAttrName))
      found.emplace_back(loop, findLongSums(loop));
  });
  for (auto &[loop, sums] : found)
    if (!sums.empty())
      splitIntoBlocks(loop, sums);
}

void widenPlainSums(Operation *root, bool hasKernels) {
  SmallVector<Operation *> ops;
  root->walk([&](Operation *op) {
    if (!isa<linalg::LinalgOp, ScatterAddOp>(op))
      return;
    auto isComplex = [](Type type) { return isa<ComplexType>(getElementTypeOrSelf(type)); };
    if (!hasKernels || llvm::any_of(op->getOperandTypes(), isComplex) ||
        llvm::any_of(op->getRegion(0).getOps(), [&](Operation &nested) {
          return isa<LoopLikeOpInterface>(nested) ||
                 llvm::any_of(nested.getResultTypes(), isComplex);
        }))
      ops.push_back(op);
  });
  for (Operation *op : ops) {
    if (auto scatter = dyn_cast<ScatterAddOp>(op))
      widenScatter(scatter);
    else
      widenReductions(cast<linalg::LinalgOp>(op));
  }
}

} // namespace mlir::ad::codegen
