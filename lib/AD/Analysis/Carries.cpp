#include "AD/Analysis/Carries.h"

using namespace mlir;
using namespace mlir::ad;

std::optional<Carry> ad::findCarry(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *owner = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  if (!isa_and_present<scf::ForOp, scf::WhileOp>(owner))
    return std::nullopt;
  Block &body = owner->getRegions().back().front();
  // A loop that is still being emitted has no terminator yet.
  if (body.empty() || !isa<scf::YieldOp>(body.back()))
    return std::nullopt;
  auto loop = dyn_cast<scf::ForOp>(owner);
  if (!loop && !isPlainWhile(cast<scf::WhileOp>(owner)))
    return std::nullopt;
  int64_t first = loop ? 1 : 0;
  int64_t position =
      argument ? argument.getArgNumber() - first : cast<OpResult>(value).getResultNumber();
  if (position < 0)
    return std::nullopt;
  return Carry{loop ? loop.getInitArgs()[position] : owner->getOperand(position),
               body.getArgument(position + first), body.back().getOperand(position)};
}

bool ad::isPlainWhile(scf::WhileOp loop) {
  Block *test = loop.getBeforeBody();
  return llvm::hasSingleElement(*test) && test->getNumArguments() > 0 &&
         loop.getConditionOp().getCondition() == test->getArgument(0) &&
         llvm::equal(loop.getConditionOp().getArgs(), test->getArguments());
}
