// A reverse sweep counts down from the length of its tape, which differs between lanes. Lanes that
// end together, and so start one by one, read the same row of their tapes and need no gather.

#include "Flatten/Flatten.h"

#include "AD/Builders/Sizes.h"
#include "Model/Varying.h"

namespace mlir::ad::codegen {
namespace {

/// Whether the body sees only the number of steps that are left.
bool countsDown(scf::ForOp loop) {
  Value counter = loop.getInductionVar();
  if (!counter.getType().isIndex() || counter.use_empty() || loop.getUnsignedCmp() ||
      !isZeroInteger(loop.getLowerBound()) || loop.getConstantStep() != 1)
    return false;
  return llvm::all_of(counter.getUsers(), [&](Operation *user) {
    return isa<arith::SubIOp>(user) &&
           Size::parse(user->getResult(0)) == Size::parse(loop.getUpperBound()) - 1 - Size(counter);
  });
}

void alignAtEnd(scf::ForOp loop) {
  ImplicitLocOpBuilder b(loop.getLoc(), loop);
  Value own = loop.getUpperBound(), longest = kernel::GreatestOp::create(b, own.getType(), own);
  Value last = (Index(b, longest) - 1).getValue();
  loop.setUpperBound(longest);
  SmallVector<Operation *> differences(loop.getInductionVar().getUsers());
  Block &body = *loop.getBody();
  b.setInsertionPointToStart(&body);
  Value left = arith::SubIOp::create(b, last, loop.getInductionVar());
  auto step = scf::IfOp::create(b, loop.getResultTypes(),
                                arith::CmpIOp::create(b, arith::CmpIPredicate::slt, left, own),
                                /*addThenBlock=*/true, /*addElseBlock=*/true);
  step.thenBlock()->getOperations().splice(step.thenBlock()->end(), body.getOperations(),
                                           std::next(step->getIterator()), body.end());
  b.setInsertionPointToEnd(step.elseBlock());
  scf::YieldOp::create(b, loop.getRegionIterArgs());
  b.setInsertionPointToEnd(&body);
  scf::YieldOp::create(b, step.getResults());
  for (Operation *difference : differences) {
    difference->replaceAllUsesWith(ValueRange(left));
    difference->erase();
  }
}

} // namespace

void alignSweeps(Operation *root) {
  root->walk<WalkOrder::PreOrder>([](scf::ForallOp parallel) {
    if (!fitsLanes(parallel))
      return WalkResult::advance();
    Varying varying(*parallel.getBody(), parallel.getInductionVars());
    SmallVector<scf::ForOp> sweeps;
    parallel.walk([&](scf::ForOp loop) {
      if (varying.diverges(loop) && countsDown(loop))
        sweeps.push_back(loop);
    });
    llvm::for_each(sweeps, alignAtEnd);
    return WalkResult::skip();
  });
}

} // namespace mlir::ad::codegen
