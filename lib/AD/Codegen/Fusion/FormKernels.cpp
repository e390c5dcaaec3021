// Runs the steps of fusion on each block of each function.

#include "Fusion/FormKernels.h"

#include "AD/Builders/Scatter.h"
#include "Flatten/Flatten.h"
#include "Fusion/NestProgram.h"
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
  accumulateInPlace(program, block);
  trimProducts(program, block);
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

/// Takes the outermost parallel loops that lanes can run.
void formForalls(NestProgram &program, func::FuncOp function) {
  SmallVector<scf::ForallOp> loops;
  function.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (auto loop = dyn_cast<scf::ForallOp>(op); loop && fitsLanes(loop)) {
      loops.push_back(loop);
      return WalkResult::skip();
    }
    return op == function || isa<scf::SCFDialect>(op->getDialect()) ? WalkResult::advance()
                                                                    : WalkResult::skip();
  });
  auto shapeOf = [&](Value tensor) { return program.shapes.of(tensor); };
  for (scf::ForallOp loop : loops) {
    checkBodies(*loop.getBody(), program.shapes);
    loop.walk([](ScatterAddOp scatter) { lowerToLoops(scatter, checkPosition); });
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
    insertChecks(function.front(), program.shapes);
    if (fuses) {
      formForalls(program, function);
      importNests(program, function.front());
      fuseBlock(program, function.front());
    } else {
      checkBodies(function.front(), program.shapes);
    }
  }
}

} // namespace mlir::ad::codegen
