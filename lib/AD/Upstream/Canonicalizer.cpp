#include "AD/Upstream/Canonicalizer.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Interfaces/ViewLikeInterface.h"

using namespace mlir;

namespace {

/// The first gives a loop's carry the static shape of its start, even if the steps change the
/// shape. The others take a slice to drop its first unit dimensions, whichever it does drop.
constexpr StringLiteral unsoundPatterns[] = {
    "ForOpTensorCastFolder",
    "OpWithOffsetSizesAndStridesConstantArgumentFolder<mlir::tensor::ExtractSliceOp",
    "InsertSliceOpConstantArgumentFolder<mlir::tensor::InsertSliceOp"};

/// Makes the constant offsets, sizes and strides of a slice static.
template <typename Slice>
struct FoldSliceConstants : OpRewritePattern<Slice> {
  using OpRewritePattern<Slice>::OpRewritePattern;

  LogicalResult matchAndRewrite(Slice slice, PatternRewriter &rewriter) const override {
    SmallVector<OpFoldResult> offsets = slice.getMixedOffsets(), sizes = slice.getMixedSizes(),
                              strides = slice.getMixedStrides();
    bool hasChanged = succeeded(foldDynamicOffsetSizeList(offsets));
    hasChanged |= succeeded(foldDynamicOffsetSizeList(sizes));
    hasChanged |= succeeded(foldDynamicStrideList(strides));
    if (!hasChanged)
      return failure();

    constexpr bool isRead = std::is_same_v<Slice, tensor::ExtractSliceOp>;
    RankedTensorType whole = isRead ? slice.getSourceType() : slice.getType();
    RankedTensorType part = isRead ? slice.getType() : slice.getSourceType();
    // A slice out of bounds must stay valid IR, to fail when it runs.
    if (!verifyInBoundsSlice(whole.getShape(), offsets, sizes, strides).isValid)
      return failure();
    llvm::SmallBitVector dropped = slice.getDroppedDims();
    SmallVector<int64_t> shape;
    for (auto [dim, size] : llvm::enumerate(sizes))
      if (!dropped[dim])
        shape.push_back(isa<Value>(size) ? ShapedType::kDynamic : *getConstantIntValue(size));

    Location loc = slice.getLoc();
    if constexpr (isRead) {
      Value folded = Slice::create(rewriter, loc, part.clone(shape), slice.getSource(), offsets,
                                   sizes, strides);
      rewriter.replaceOp(slice, rewriter.createOrFold<tensor::CastOp>(loc, part, folded));
    } else {
      Value source =
          rewriter.createOrFold<tensor::CastOp>(loc, part.clone(shape), slice.getSource());
      rewriter.replaceOpWithNewOp<Slice>(slice, source, slice.getDest(), offsets, sizes, strides);
    }
    return success();
  }
};

class SoundCanonicalizer : public PassWrapper<SoundCanonicalizer, OperationPass<>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(SoundCanonicalizer)
  explicit SoundCanonicalizer(const GreedyRewriteConfig &config) : config(config) {}

  LogicalResult initialize(MLIRContext *context) override {
    RewritePatternSet all(context);
    for (Dialect *dialect : context->getLoadedDialects())
      dialect->getCanonicalizationPatterns(all);
    for (RegisteredOperationName name : context->getRegisteredOperations())
      name.getCanonicalizationPatterns(all, context);
    llvm::erase_if(all.getNativePatterns(), [](const std::unique_ptr<RewritePattern> &pattern) {
      return llvm::any_of(unsoundPatterns,
                          [&](StringRef name) { return pattern->getDebugName().contains(name); });
    });
    all.add<FoldSliceConstants<tensor::ExtractSliceOp>, FoldSliceConstants<tensor::InsertSliceOp>>(
        context);
    patterns = std::move(all);
    return success();
  }

  /// It is no fault if the patterns have not converged.
  void runOnOperation() override { (void)applyPatternsGreedily(getOperation(), patterns, config); }

private:
  GreedyRewriteConfig config;
  FrozenRewritePatternSet patterns;
};

} // namespace

std::unique_ptr<Pass> ad::createSoundCanonicalizerPass(const GreedyRewriteConfig &config) {
  return std::make_unique<SoundCanonicalizer>(config);
}
