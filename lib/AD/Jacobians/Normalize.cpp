#include "AD/Jacobians/Normalize.h"

#include "AD/Analysis/Calls.h"
#include "AD/Builders/Forall.h"
#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Registration.h"
#include "AD/Upstream/Canonicalizer.h"

#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Transforms/Passes.h"

using namespace mlir;
using namespace mlir::ad;

static void inlineCalls(ModuleOp module) {
  SymbolTable symbols(module);
  CallGraph graph(symbols);
  SmallVector<Operation *> pending;
  auto collect = [&](Operation *op) {
    if (isa<func::CallOp, CheckpointOp>(op))
      pending.push_back(op);
  };
  module.walk(collect);
  while (!pending.empty()) {
    Operation *call = pending.pop_back_val();
    func::FuncOp callee = graph.getCallee(call);
    if (callee && callee.getBody().hasOneBlock() && !graph.isRecursive(callee))
      for (Operation *copy : inlineCall(call, callee))
        copy->walk(collect);
  }
}

/// Ops get their flow rules once all of these dialects are loaded, which no pass may have done yet.
static void loadRules(MLIRContext *context) {
  DialectRegistry registry;
  registerRules(registry);
  context->appendDialectRegistry(registry);
  for (StringRef name : registry.getDialectNames())
    context->getOrLoadDialect(name);
}

LogicalResult ad::normalize(ModuleOp module) {
  loadRules(module.getContext());
  inlineCalls(module);
  module.walk(makeSequential);
  PassManager manager(module.getContext());
  manager.addPass(createConvertElementwiseToLinalgPass());
  manager.addPass(createLinalgGeneralizeNamedOpsPass());
  manager.addPass(createSoundCanonicalizerPass());
  manager.addPass(createCSEPass());
  return manager.run(module);
}
