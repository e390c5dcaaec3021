// `linalg.pack` and `linalg.unpack`, as a pad or a slice, a reshape and a transpose.

#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

/// Between the two layouts lies a third, in which each tile's dimension follows its own outer one.
struct Layouts {
  template <typename Op>
  Layouts(ImplicitLocOpBuilder &b, Op op, const Sizes &packedSizes) {
    int64_t rank = packedSizes.size() - op.getInnerDimsPos().size();
    ArrayRef<int64_t> outer = op.getOuterDimsPerm(), inner = op.getInnerDimsPos();
    for (int64_t dim = 0; dim < rank; ++dim) {
      order.push_back(outer.empty() ? dim : llvm::find(outer, dim) - outer.begin());
      Index size(b, packedSizes[order.back()]);
      if (const int64_t *tile = llvm::find(inner, dim); tile != inner.end()) {
        order.push_back(rank + (tile - inner.begin()));
        size = size * packedSizes[order.back()];
      }
      paddedSizes.push_back(size);
    }
  }

  /// For each dimension of the third layout, that of the packed one.
  SmallVector<int64_t> order;
  /// The sizes of the plain layout, in whole tiles.
  Sizes paddedSizes;
};

} // namespace

static Value reshape(ImplicitLocOpBuilder &b, Value tensor, const Sizes &sizes) {
  return createReshape(b, tensor, getTensorType(sizes, getElementTypeOrSelf(tensor)), sizes);
}

static LogicalResult decomposePack(linalg::PackOp op, DecomposeBuilder &b) {
  if (op->getNumResults() != 1)
    return failure();
  Sizes packedSizes = getSizes(b, op.getDest());
  Layouts layouts(b, op, packedSizes);
  Value plain = op.getSource();
  if (Value padding = op.getPaddingValue()) {
    Sizes sizes = getSizes(b, plain);
    Value padded = createFilled(b, getTensorType(layouts.paddedSizes, padding.getType()),
                                layouts.paddedSizes, padding);
    plain = tensor::InsertSliceOp::create(
        b, castTo(b, plain, getTensorType(sizes, padding.getType())), padded,
        Sizes(sizes.size(), b.getIndexAttr(0)), sizes, Sizes(sizes.size(), b.getIndexAttr(1)));
  }
  Value tiled = reshape(b, plain, applyPermutation(packedSizes, layouts.order));
  return b.replace(op, castTo(b, permute(b, tiled, invertPermutationVector(layouts.order)),
                              op->getResult(0).getType()));
}

static LogicalResult decomposeUnpack(linalg::UnPackOp op, DecomposeBuilder &b) {
  if (op->getNumResults() != 1)
    return failure();
  Layouts layouts(b, op, getSizes(b, op.getSource()));
  Value padded = reshape(b, permute(b, op.getSource(), layouts.order), layouts.paddedSizes);
  Sizes sizes = getSizes(b, op.getDest());
  Value plain = tensor::ExtractSliceOp::create(b, padded, Sizes(sizes.size(), b.getIndexAttr(0)),
                                               sizes, Sizes(sizes.size(), b.getIndexAttr(1)));
  return b.replace(op, castTo(b, plain, op->getResult(0).getType()));
}

void ad::attachRelayoutRules(MLIRContext *context) {
  attachRule<decomposePack>(context);
  attachRule<decomposeUnpack>(context);
}
