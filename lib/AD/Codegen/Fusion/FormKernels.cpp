// Runs the steps of fusion on each block of each function.

#include "Fusion/FormKernels.h"

#include "AD/Analysis/Parallel.h"
#include "AD/Builders/Forall.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Scatter.h"
#include "Flatten/Flatten.h"
#include "Fusion/NestProgram.h"
#include "Fusion/Registers.h"
#include "Simplify/Rewrites.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {
namespace {

void fuseBlock(NestProgram &program, Block &block) {
  for (Operation *op : SmallVector<Operation *>(llvm::make_pointer_range(block)))
    if (isa<scf::SCFDialect>(op->getDialect()) && !isa<scf::InParallelOp>(op))
      for (Region &region : op->getRegions())
        for (Block &nested : region)
          fuseBlock(program, nested);
  program.eraseDeadCode(block);
  inlineProducers(program, block);
  hoistFromLoop(program, block);
  accumulateInPlace(program, block);
  trimProducts(program, block);
  simplifyScatters(program, block);
  orientArrays(program, block);
  alignLoops(program, block);
  mergeNests(program, block);
  chooseLayouts(program, block);
  hoistFromLoop(program, block);
  SmallVector<Kernel> kernels = formSweeps(program, block);
  for (Kernel &kernel : kernels)
    chooseTiles(program, kernel);
  exportKernels(program, block, kernels);
}

/// In the bodies of ops that will become plain loops.
void checkBodies(Block &block, Shapes &shapes) {
  block.walk([&](Operation *op) {
    if (!isa<scf::SCFDialect>(op->getDialect()))
      for (Region &region : op->getRegions())
        for (Block &body : region)
          insertChecks(body, shapes);
  });
}

/// A read of an init, at just the slice that the iteration then writes, need not keep it alive.
void readOutputsInPlace(scf::ForallOp loop) {
  for (auto [position, init, shared] :
       llvm::enumerate(loop.getOutputs(), loop.getRegionIterArgs())) {
    auto inserts = getInserts(loop, position);
    if (inserts.size() != 1 || !Part(inserts[0]).isExclusive(loop))
      continue;
    for (OpOperand *use : getUsesIn(loop, init))
      if (auto read = dyn_cast<tensor::ExtractSliceOp>(use->getOwner());
          read && read.isSameAs(inserts[0], isEqualConstantIntOrValue))
        use->set(shared);
  }
}

/// Finds the outermost parallel loops that lanes can run, and makes those around them sequential.
void chooseForalls(Operation *parent, bool fuses, SmallVector<scf::ForallOp> &chosen) {
  for (Region &region : parent->getRegions()) {
    for (Operation &op : llvm::make_early_inc_range(region.getOps())) {
      auto loop = dyn_cast<scf::ForallOp>(op);
      if (loop)
        readOutputsInPlace(loop);
      if (loop && fuses && fitsLanes(loop)) {
        chosen.push_back(loop);
      } else if (isa<scf::SCFDialect>(op.getDialect())) {
        chooseForalls(&op, fuses, chosen);
        if (loop)
          makeSequential(loop);
      } else if (auto greatest = dyn_cast<kernel::GreatestOp>(op)) {
        replaceOp(greatest, greatest.getOwn());
      }
    }
  }
}

void flattenForalls(NestProgram &program, ArrayRef<scf::ForallOp> loops) {
  auto shapeOf = [&](Value tensor) { return program.shapes.of(tensor); };
  for (scf::ForallOp loop : loops) {
    checkBodies(*loop.getBody(), program.shapes);
    loop.walk([](Operation *op) {
      if (isa<ScatterAddOp, ScatterOp>(op))
        lowerToLoops(op, checkPosition);
    });
    kernel::ForallOp flat = flatten(loop, shapeOf, program.target);
    program.shapes.infer(flat);
    loop.replaceAllUsesWith(flat);
    program.retire(loop);
  }
}

} // namespace

void prepareLoops(ModuleOp module, bool fuses) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (fuses) {
      gatherSliceSums(function);
      batchProductsOverSteps(function);
      alignSweeps(function);
    }
    sumStepsInBlocks(function);
    widenPlainSums(function, fuses);
    if (fuses)
      scalarizeCarries(function);
  }
}

void formKernels(ModuleOp module, const Target &target, bool fuses) {
  for (auto function : module.getOps<func::FuncOp>()) {
    if (function.isDeclaration())
      continue;
    NestProgram program(module.getContext(), target);
    SmallVector<scf::ForallOp> foralls;
    chooseForalls(function, fuses, foralls);
    insertChecks(function.front(), program.shapes);
    if (fuses) {
      flattenForalls(program, foralls);
      importNests(program, function.front());
      fuseBlock(program, function.front());
      carryInRegisters(function);
    } else {
      checkBodies(function.front(), program.shapes);
    }
  }
}

} // namespace mlir::ad::codegen
