// Moves work out of loops.

#include "Fusion/NestProgram.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {

void hoistFromLoop(NestProgram &program, Block &block) {
  Operation *loop = block.getParentOp();
  if (!isa<scf::ForOp, scf::WhileOp>(loop))
    return;
  // What a step overwrites must be made anew in each.
  DenseSet<Value> overwritten(llvm::from_range, block.getTerminator()->getOperands());
  loop->walk([&](Operation *op) { overwritten.insert_range(program.updatedBy(op)); });
  for (Nest *nest : program.nestsIn(block)) {
    SmallVector<Value> outputs = nest->outputs();
    if (llvm::any_of(program.valuesUsedBy(*nest),
                     [&](Value v) { return v.getParentBlock() == &block; }) ||
        llvm::any_of(
            outputs,
            [&](Value v) { return overwritten.contains(v) || program.destinationOf(v); }) ||
        (!product(nest->sizes).isStatic() && nest->inputs().empty()) ||
        !program.isSpeculatable(*nest))
      continue;
    for (Value array : outputs)
      array.getDefiningOp()->moveBefore(loop);
  }
}

} // namespace mlir::ad::codegen
