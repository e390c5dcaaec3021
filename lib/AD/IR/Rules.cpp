#include "AD/IR/Rules.h"
#include "AD/IR/ADOps.h"

#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

#include "AD/IR/Rules.cpp.inc"

LogicalResult DecomposeBuilder::replace(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
  return success();
}

Operation *RuleBuilder::copy(Operation *source) {
  // An op may be copied more than once, and cloning skips what is already mapped.
  source->walk([&](Block *block) {
    for (Value argument : block->getArguments())
      mapping.erase(argument);
  });
  return clone(*source, mapping);
}

Operation *RuleBuilder::copyWith(Operation *source, ValueRange operands) {
  IRMapping captures;
  visitUsedValuesDefinedAbove(
      source->getRegions(), [&](OpOperand *use) { captures.map(use->get(), lookup(use->get())); });
  Operation *copied = clone(*source, captures);
  copied->setOperands(operands);
  return copied;
}

LogicalResult ad::applyToTangents(Operation *op, JvpBuilder &builder) {
  builder.copy(op);
  Operation *tangent =
      builder.copyWith(op, llvm::map_to_vector(op->getOperands(), [&](Value operand) {
                         return isDifferentiable(operand.getType())
                                    ? builder.getTangentOrZero(operand)
                                    : builder.lookup(operand);
                       }));
  for (auto [result, value] : llvm::zip_equal(op->getResults(), tangent->getResults()))
    if (isDifferentiable(result.getType()))
      builder.setTangent(result, value);
  return success();
}

void ad::requireLinearOperands(Operation *op, LinearityCheck &check) {
  for (Value operand : op->getOperands())
    if (isDifferentiable(operand.getType()))
      check.requireTerms(operand);
}
