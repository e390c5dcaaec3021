// Takes one side at each kink of `abs`.

#include "AD/Builders/Inline.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Derivation.h"
#include "AD/Transforms/Singularities.h"

#include "mlir/Dialect/Linalg/Transforms/Transforms.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ad;

/// The same value from selects alone, so that every later derivative stays on the side.
static Scalar emitOnSide(Operation *op, Scalar x, Scalar other, int side) {
  Scalar zero = x.like(0);
  if (isa<SignOp>(op))
    return where(x > zero, x.like(1),
                 where(x < zero, x.like(-1), where(x == zero, x.like(side), zero)));
  // The sum turns -0 into 0. A NaN has no slope.
  Scalar atZero = where(x == zero, double(side) * x + 0.0, x.apply<StopGradientOp>());
  Scalar magnitude = where(x > zero, x, where(x < zero, -x, atZero));
  if (isa<math::AbsFOp>(op))
    return magnitude;
  return magnitude * x.like(1).apply<math::CopySignOp>(other.apply<StopGradientOp>());
}

static void takeSide(Operation *op, int side) {
  if (auto named = dyn_cast<linalg::LinalgOp>(op->getParentOp())) {
    IRRewriter rewriter(named);
    (void)linalg::generalizeNamedOp(rewriter, named);
  }
  ImplicitLocOpBuilder b(op->getLoc(), op);
  replaceOp(op, mapElements(b, op->getOperands(), op->getResultTypes(), [&](ValueRange elements) {
              return SmallVector{
                  emitOnSide(op, {b, elements.front()}, {b, elements.back()}, side).getValue()};
            }));
}

func::FuncOp ad::makeOneSided(Program &program, func::FuncOp function, int side) {
  if (function.isExternal())
    return function;
  llvm::MapVector<Attribute, func::FuncOp> copies;
  for (Operation *used : program.findUsed(function))
    if (auto original = dyn_cast<func::FuncOp>(used); original && !original.isExternal())
      copies[SymbolRefAttr::get(original)] =
          program.cloneFunction(original, side > 0 ? "right" : "left");
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr name) -> std::optional<Attribute> {
    func::FuncOp copy = copies.lookup(name);
    return copy ? SymbolRefAttr::get(copy) : name;
  });
  SmallVector<Operation *> kinks;
  for (func::FuncOp copy : llvm::make_second_range(copies)) {
    replacer.recursivelyReplaceElementsIn(copy, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
    copy.walk([&](Operation *op) {
      if (isa<math::AbsFOp, math::CopySignOp, SignOp>(op) &&
          isDifferentiable(op->getResult(0).getType()))
        kinks.push_back(op);
    });
  }
  for (Operation *op : kinks)
    takeSide(op, side);
  return copies.front().second;
}
