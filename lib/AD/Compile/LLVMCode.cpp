#include "Objects.h"

#include "AD/Upstream/InterleavedStores.h"
#include "AD/Upstream/LongBlocks.h"

#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "mlir/Target/LLVMIR/LLVMTranslationInterface.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Passes/PassBuilder.h"

namespace mlir::ad {

/// The code is already tiled and vectorized. A full pipeline takes ten times as long, for nothing.
constexpr StringLiteral passes =
    "function(lower-expect,sroa,early-cse,instcombine<no-verify-fixpoint>,simplifycfg,"
    "loop-mssa(loop-rotate,licm),early-cse)";

FailureOr<LLVMCode> LLVMCode::translate(ModuleOp module) {
  if (!isa<LLVMTranslationDialectInterface>(module->getDialect())) {
    registerBuiltinDialectTranslation(*module.getContext());
    registerLLVMDialectTranslation(*module.getContext());
  }
  LLVMCode code{std::make_unique<llvm::LLVMContext>(), nullptr};
  code.context->setDiscardValueNames(true);
  code.module =
      translateModuleToLLVMIR(module, *code.context, "mlir-ad", /*disableVerification=*/true);
  if (!code.module)
    return failure();
  return code;
}

std::string LLVMCode::finish(const Target &target, std::optional<llvm::CodeGenFileType> output) {
  std::unique_ptr<llvm::TargetMachine> machine = target.createMachine();
  module->setTargetTriple(machine->getTargetTriple());
  module->setDataLayout(machine->createDataLayout());
  for (llvm::Function &function : *module) {
    function.setDoesNotThrow();
    // Or LLVM would split each vector in two, on some processors.
    function.addFnAttr("prefer-vector-width", std::to_string(8 * target.vectorBytes));
  }
  {
    llvm::LoopAnalysisManager loops;
    llvm::FunctionAnalysisManager functions;
    llvm::CGSCCAnalysisManager calls;
    llvm::ModuleAnalysisManager modules;
    llvm::PassBuilder builder(machine.get());
    builder.registerLoopAnalyses(loops);
    builder.registerFunctionAnalyses(functions);
    builder.registerCGSCCAnalyses(calls);
    builder.registerModuleAnalyses(modules);
    builder.crossRegisterProxies(loops, functions, calls, modules);
    llvm::ModulePassManager manager;
    llvm::cantFail(builder.parsePassPipeline(manager, passes));
    manager.run(*module, modules);
  }
  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (output) {
    llvm::for_each(*module, cutLongBlocks);
    llvm::for_each(*module, freezeStoredShuffles);
    llvm::legacy::PassManager manager;
    machine->addPassesToEmitFile(manager, stream, nullptr, *output);
    manager.run(*module);
  } else {
    stream << *module;
  }
  return std::string(bytes);
}

} // namespace mlir::ad
