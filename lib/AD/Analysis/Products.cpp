#include "AD/Analysis/Products.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Complex/IR/Complex.h"

using namespace mlir;
using namespace mlir::ad;

bool ad::isProduct(Operation *op) {
  return isa_and_present<arith::MulFOp, ScaleOp>(op) && !isQuotient(op);
}

bool ad::isQuotient(Operation *op) {
  auto scale = dyn_cast<ScaleOp>(op);
  return scale ? scale.getDivide() : isa<arith::DivFOp, complex::DivOp>(op);
}

std::optional<std::array<BlockArgument, 2>> ad::getFactors(linalg::LinalgOp op, Value term) {
  Operation *product = term.getDefiningOp();
  if (!isProduct(product))
    return std::nullopt;
  std::array<BlockArgument, 2> elements;
  for (auto [element, operand] : llvm::zip_equal(elements, product->getOperands())) {
    auto widened = operand.getDefiningOp<arith::ExtFOp>();
    element = dyn_cast<BlockArgument>(widened ? widened.getIn() : operand);
    if (!element || element.getOwner() != op.getBlock())
      return std::nullopt;
  }
  return elements;
}

bool ad::isMatrixProduct(linalg::LinalgOp op, Value term) {
  std::optional<std::array<BlockArgument, 2>> factors = getFactors(op, term);
  SmallVector<int64_t> sizes = op.getStaticLoopRanges();
  if (!factors || op.getNumDpsInits() != 1 || sizes.size() > std::numeric_limits<uint64_t>::digits)
    return false;
  auto getLoops = [&](AffineMap map) {
    uint64_t loops = 0;
    for (auto [loop, size] : llvm::enumerate(sizes))
      loops |= uint64_t{size != 1 && map.isFunctionOfDim(loop)} << loop;
    return loops;
  };
  SmallVector<AffineMap> maps = op.getIndexingMapsArray();
  return ProductLoops(getLoops(AffineMap::getMultiDimIdentityMap(sizes.size(), op.getContext())),
                      getLoops(maps[(*factors)[0].getArgNumber()]),
                      getLoops(maps[(*factors)[1].getArgNumber()]), getLoops(maps.back()))
      .isMatrixProduct();
}
