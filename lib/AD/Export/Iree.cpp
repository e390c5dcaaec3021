// Writes IREE's scatter, which we do not link, in generic form.

#include "AD/Export/Placement.h"

#include "AD/Builders/Generic.h"
#include "AD/Builders/Scatter.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

/// The position of each update of the batch, in its first `depth` dimensions.
static Value createIndices(const Placement &p, Sizes loops, int64_t depth) {
  ImplicitLocOpBuilder &b = p.b;
  unsigned batch = loops.size();
  loops.push_back(b.getIndexAttr(depth));
  GenericBuilder nest(b, loops);
  SmallVector<Value> indices(p.updateSizes.size());
  for (unsigned dim = 0; dim < batch; ++dim)
    indices[dim] = nest.getIndex(dim);
  SmallVector<Value> position = p.emit(indices);
  Value index = position[0];
  for (int64_t dim = 1; dim < depth; ++dim) {
    Value isThis = arith::CmpIOp::create(b, arith::CmpIPredicate::eq, nest.getIndex(batch),
                                         Index(b, dim).getValue());
    index = arith::SelectOp::create(b, isThis, position[dim], index);
  }
  return nest.collect(arith::IndexCastOp::create(b, b.getI32Type(), index));
}

// Its updates are a batch of slices, each of which covers the last dimensions of the destination.
Value ad::createIreeScatter(const Placement &p) {
  ImplicitLocOpBuilder &b = p.b;
  int64_t batch = p.updateSizes.size(), depth = p.destSizes.size();
  while (batch > 0 && p.isRow(batch - 1) && p.kept[batch - 1] == depth - 1 &&
         isEqualConstantIntOrValue(p.updateSizes[batch - 1], p.destSizes[depth - 1])) {
    --batch;
    --depth;
  }
  Type element = getElementTypeOrSelf(p.dest);
  if (batch == 0 || depth == 0 || !element.isIntOrFloat())
    return nullptr;

  Value indices = createIndices(p, Sizes(ArrayRef(p.updateSizes).take_front(batch)), depth);
  OperationState state(b.getLoc(), "iree_linalg_ext.scatter", {p.updates, indices, p.dest},
                       p.dest.getType());
  state.addAttribute("dimension_map", b.getDenseI64ArrayAttr(llvm::to_vector(llvm::seq(depth))));
  state.addAttribute("unique_indices", b.getBoolAttr(false));
  state.addRegion();
  Operation *scatter = b.OpBuilder::create(state);
  OpBuilder::InsertionGuard guard(b);
  Block *body =
      b.createBlock(&scatter->getRegion(0), {}, {element, element}, {b.getLoc(), b.getLoc()});
  Value combined =
      createCombination(b, getCombiner(p.op), body->getArgument(1), body->getArgument(0));
  b.OpBuilder::create(b.getLoc(), b.getStringAttr("iree_linalg_ext.yield"), combined);
  return scatter->getResult(0);
}
