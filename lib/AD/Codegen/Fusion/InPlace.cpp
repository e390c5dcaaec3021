#include "Fusion/InPlace.h"

#include "Fusion/Inline.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {
namespace {

/// The argument of a loop's body that holds what the last step yielded at `position`, or null.
Value carryAt(Block &block, unsigned position) {
  if (auto loop = dyn_cast<scf::ForOp>(block.getParentOp()))
    return loop.getRegionIterArg(position);
  auto loop = dyn_cast<scf::WhileOp>(block.getParentOp());
  if (!loop || &block != loop.getAfterBody())
    return nullptr;
  OperandRange passed = loop.getConditionOp().getArgs();
  Value carry = loop.getBeforeArguments()[position];
  return llvm::count(passed, carry) == 1
             ? block.getArgument(llvm::find(passed, carry) - passed.begin())
             : nullptr;
}

} // namespace

void updateCarriesInPlace(NestProgram &program, Block &block) {
  if (!isa<scf::ForOp, scf::WhileOp>(block.getParentOp()))
    return;
  DenseMap<Value, SmallVector<Nest *, 2>> users = program.usersIn(block);
  for (OpOperand &yielded : block.getTerminator()->getOpOperands()) {
    Value array = yielded.get();
    Nest *nest = array.getParentBlock() == &block ? program.producerOf(array) : nullptr;
    Value carry = nest ? carryAt(block, yielded.getOperandNumber()) : nullptr;
    if (!carry || !carry.use_empty() || program.destinationOf(array) ||
        !cast<ShapedType>(array.getType()).hasStaticShape() ||
        users.lookup(carry) != SmallVector<Nest *, 2>{nest} ||
        llvm::any_of(nest->outputs(), [&](Value v) { return program.destinationOf(v) == carry; }))
      continue;
    auto *write = llvm::find_singleton<Write>(
        nest->writes, [&](Write &own, bool) { return own.array == array ? &own : nullptr; });
    if (write && readsOnlyWhatItWrites(*nest, *write, carry))
      program.setDestination(array, carry);
  }
}

} // namespace mlir::ad::codegen
