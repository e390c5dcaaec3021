#include "AD/Export/Export.h"

#include "AD/Analysis/Structured.h"
#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// A window of 7 by 7, or of 4 by 4 by 4.
constexpr int64_t kMaxTaps = 64;

/// The steps of a nest that only adds one structured op into a slice of its carry, as the adjoint
/// of a pooling does for each tap. It is 0 for any other loop.
static int64_t countTaps(scf::ForOp loop) {
  std::optional<APInt> count = loop.getStaticTripCount();
  if (!count || count->ugt(kMaxTaps) || loop.getNumResults() != 1)
    return 0;
  Value yielded = loop.getYieldedValues()[0];
  auto isSimple = [&](Operation &op) { return op.getNumRegions() == 0 && isMemoryEffectFree(&op); };
  if (llvm::count_if(*loop.getBody(), std::not_fn(isSimple)) != 1)
    return 0;
  if (auto inner = yielded.getDefiningOp<scf::ForOp>())
    return inner->getParentOp() == loop ? count->getSExtValue() * countTaps(inner) : 0;
  auto insert = yielded.getDefiningOp<tensor::InsertSliceOp>();
  auto sum = insert ? insert.getSource().getDefiningOp<linalg::GenericOp>() : nullptr;
  auto part = sum ? sum.getDpsInits()[0].getDefiningOp<tensor::ExtractSliceOp>() : nullptr;
  return part && part.getSource() == loop.getRegionIterArg(0) &&
                 insert.getDest() == part.getSource()
             ? count->getSExtValue()
             : 0;
}

/// Copies an op, and folds it if it computes an index, so that slices get static offsets.
static void cloneAndFold(OpBuilder &b, Operation &op, IRMapping &mapping) {
  Operation *copy = b.clone(op, mapping);
  if (auto slice = dyn_cast<OffsetSizeAndStrideOpInterface>(copy)) {
    SmallVector<OpFoldResult> offsets = slice.getMixedOffsets();
    (void)foldDynamicOffsetSizeList(offsets);
    auto [fixed, dynamic] = decomposeMixedValues(offsets);
    llvm::TypeSwitch<Operation *>(copy).Case<tensor::ExtractSliceOp, tensor::InsertSliceOp>(
        [&](auto op) {
          op.setStaticOffsets(fixed);
          op.getOffsetsMutable().assign(dynamic);
        });
  } else if (SmallVector<Value> folded; isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(copy) &&
                                        succeeded(b.tryFold(copy, folded)) && !folded.empty()) {
    mapping.map(op.getResults(), folded);
    copy->erase();
  }
}

static Value unroll(ImplicitLocOpBuilder &b, scf::ForOp loop, Value carry, IRMapping &outer) {
  int64_t first = *getConstantIntValue(loop.getLowerBound());
  int64_t step = *getConstantIntValue(loop.getStep());
  for (int64_t tap : llvm::seq(loop.getStaticTripCount()->getSExtValue())) {
    IRMapping mapping = outer;
    mapping.map(loop.getInductionVar(),
                arith::ConstantOp::create(
                    b, b.getIntegerAttr(loop.getInductionVar().getType(), first + tap * step)));
    mapping.map(loop.getRegionIterArg(0), carry);
    for (Operation &op : loop.getBody()->without_terminator()) {
      if (auto inner = dyn_cast<scf::ForOp>(op))
        mapping.map(inner.getResult(0),
                    unroll(b, inner, mapping.lookupOrDefault(inner.getInitArgs()[0]), mapping));
      else
        cloneAndFold(b, op, mapping);
    }
    carry = mapping.lookup(loop.getYieldedValues()[0]);
  }
  return carry;
}

static bool hasConstantBounds(scf::ForOp root) {
  return !root.walk([](scf::ForOp loop) -> WalkResult {
                return success(getConstantIntValue(loop.getLowerBound()) &&
                               getConstantIntValue(loop.getStep()));
              })
              .wasInterrupted();
}

static bool isReversed(AffineMap map) {
  return llvm::any_of(map.getResults(), [](AffineExpr result) {
    std::optional<LinearIndex> index = LinearIndex::match(result);
    return index && llvm::any_of(index->strides, [](auto term) { return term.second < 0; });
  });
}

/// Tiling takes a larger index for a later element, and so cuts a reversed operand wrongly.
static void gatherReversed(linalg::GenericOp op) {
  if (!op.hasPureTensorSemantics() || llvm::none_of(op.getIndexingMapsArray(), isReversed))
    return;
  ImplicitLocOpBuilder b(op.getLoc(), op);
  GenericBuilder nest(b, getLoopSizes(op, [&](Value operand) { return getSizes(b, operand); }));
  SmallVector<Value> indices = nest.getIndices();
  IRMapping mapping;
  for (OpOperand &operand : op->getOpOperands()) {
    AffineMap map = op.getMatchingIndexingMap(&operand);
    mapping.map(op.getMatchingBlockArgument(&operand),
                op.isDpsInit(&operand) ? nest.addOutput(operand.get(), map)
                : isReversed(map)
                    ? tensor::ExtractOp::create(b, operand.get(), applyMap(b, map, indices))
                    : nest.read(operand.get(), map));
  }
  for (Operation &nested : op.getBody()->without_terminator())
    cloneBodyOp(b, nested, mapping, indices);
  replaceOp(op, nest.yield(llvm::map_to_vector(op.getBody()->back().getOperands(),
                                               [&](Value v) { return mapping.lookupOrDefault(v); }),
                           /*keepsEffects=*/true));
}

/// The adjoint of a padded convolution is computed with its border, which a slice then drops. Its
/// input is padded too, so less padding there gives just the slice.
static void dropBorder(tensor::ExtractSliceOp slice) {
  auto op = slice.getSource().getDefiningOp<linalg::GenericOp>();
  RankedTensorType whole = slice.getSourceType(), part = slice.getType();
  if (!op || op->getNumResults() != 1 || !op->hasOneUse() || op.hasIndexSemantics() ||
      op->getBlock() != slice->getBlock() || !isMemoryEffectFree(op) ||
      whole.getRank() != part.getRank() || !slice.hasUnitStride() || !slice.getOffsets().empty() ||
      !op.getDpsInits()[0].getDefiningOp<linalg::FillOp>())
    return;
  AffineMap ofResult = op.getIndexingMapsArray().back();
  auto *image = llvm::find_if(op->getOpOperands(), [&](OpOperand &operand) {
    return !op.getMatchingIndexingMap(&operand).isProjectedPermutation();
  });
  if (image == op->getOpOperands().end() || !ofResult.isProjectedPermutation())
    return;
  auto pad = image->get().getDefiningOp<tensor::PadOp>();
  Value padding = pad ? pad.getConstantPaddingValue() : nullptr;
  if (!padding || pad->getNumOperands() > 1 || padding.getParentBlock() == pad.getBody())
    return;

  SmallVector<int64_t> low(pad.getStaticLow()), high(pad.getStaticHigh());
  Sizes sizes = slice.getMixedSizes();
  ImplicitLocOpBuilder b(op.getLoc(), slice);
  for (auto [dim, offset] : llvm::enumerate(slice.getStaticOffsets())) {
    if (offset == 0 && isEqualConstantIntOrValue(sizes[dim], getSize(b, op.getResult(0), dim)))
      continue;
    unsigned loop = ofResult.getDimPosition(dim);
    auto hasLoop = [&](auto indices) { return indices.isFunctionOfDim(loop); };
    ArrayRef<AffineExpr> indices = op.getMatchingIndexingMap(image).getResults();
    if (whole.isDynamicDim(dim) || part.isDynamicDim(dim) ||
        llvm::count_if(indices, hasLoop) != 1 ||
        llvm::count_if(op.getIndexingMapsArray(), hasLoop) != 2)
      return;
    size_t place = llvm::find_if(indices, hasLoop) - indices.begin();
    std::optional<LinearIndex> index = LinearIndex::match(indices[place]);
    low[place] -= offset;
    high[place] -= whole.getDimSize(dim) - part.getDimSize(dim) - offset;
    if (!index || index->strides[loop] != 1 || low[place] < 0 || high[place] < 0)
      return;
  }
  SmallVector<Value> operands(op->getOperands());
  operands[image->getOperandNumber()] =
      tensor::PadOp::create(b, Type(), pad.getSource(), getAsIndexOpFoldResult(b.getContext(), low),
                            getAsIndexOpFoldResult(b.getContext(), high), padding);
  operands.back() = createFilled(b, part, sizes, operands.back().getDefiningOp()->getOperand(0));
  replaceOp(slice, clone(b, op.getOperation(), part, operands)->getResults());
  op.erase();
}

void ad::simplifyWindows(Operation *root) {
  root->walk<WalkOrder::PreOrder>([](scf::ForOp loop) {
    int64_t taps = countTaps(loop);
    if (taps == 0 || !hasConstantBounds(loop))
      return WalkResult::advance();
    if (taps <= kMaxTaps) {
      ImplicitLocOpBuilder b(loop.getLoc(), loop);
      IRMapping mapping;
      replaceOp(loop, unroll(b, loop, loop.getInitArgs()[0], mapping));
    }
    return WalkResult::skip();
  });
  root->walk(dropBorder);
  root->walk([](linalg::GenericOp op) {
    if (llvm::all_of(op.getDpsInitsMutable(), [&](OpOperand &init) {
          return op.getMatchingIndexingMap(&init).isProjectedPermutation();
        }))
      gatherReversed(op);
  });
}

/// The size that an index needs, if all its loops but one have a single step.
static std::optional<int64_t> getLoneExtent(AffineExpr expression, ArrayRef<int64_t> loops) {
  std::optional<LinearIndex> index = LinearIndex::match(expression);
  if (!index || index->strides.size() < 2)
    return std::nullopt;
  int64_t extent = index->offset + 1, running = 0;
  for (auto [loop, stride] : index->strides) {
    if (stride < 0 || loops[loop] < 1)
      return std::nullopt;
    extent += stride * (loops[loop] - 1);
    running += loops[loop] > 1;
  }
  return running <= 1 ? std::optional(extent) : std::nullopt;
}

void ad::trimLoneWindows(Operation *root) {
  root->walk([](linalg::LinalgOp op) {
    if (!op.hasPureTensorSemantics())
      return;
    ImplicitLocOpBuilder b(op.getLoc(), op);
    for (OpOperand *input : op.getDpsInputOperands()) {
      AffineMap map = op.getMatchingIndexingMap(input);
      if (map.isProjectedPermutation(/*allowZeroInResults=*/true) ||
          !isa<RankedTensorType>(input->get().getType()))
        continue;
      Sizes sizes;
      for (auto [dim, size] : llvm::enumerate(op.getShape(input))) {
        std::optional<int64_t> extent = getLoneExtent(map.getResult(dim), op.getStaticLoopRanges());
        if (!extent || *extent >= size)
          continue;
        if (sizes.empty())
          sizes = getSizes(b, input->get());
        sizes[dim] = b.getIndexAttr(*extent);
      }
      if (!sizes.empty())
        input->set(tensor::ExtractSliceOp::create(b, input->get(),
                                                  Sizes(sizes.size(), b.getIndexAttr(0)), sizes,
                                                  Sizes(sizes.size(), b.getIndexAttr(1))));
    }
  });
}
