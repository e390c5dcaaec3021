#include "AD/Pipeline.h"

#include "mlir/Pass/PassRegistry.h"

namespace mlir::ad {
namespace {

struct PipelineOptions : PassPipelineOptions<PipelineOptions> {
  Option<TieRule> ties{*this, "ties", llvm::cl::desc("Who gets the derivative at a tie"),
                       llvm::cl::init(TieRule::Split),
                       llvm::cl::values(clEnumValN(TieRule::Split, "split", "Equal shares"),
                                        clEnumValN(TieRule::First, "first", "The first"),
                                        clEnumValN(TieRule::Last, "last", "The last"))};
  Option<bool> strongZero{*this, "strong-zero", llvm::cl::init(true),
                          llvm::cl::desc("Whether 0 times anything is 0 in the chain rule")};
  Option<std::string> triple{*this, "triple", llvm::cl::desc("The target; the host's by default")};
  Option<std::string> cpu{*this, "cpu", llvm::cl::desc("The CPU; the host's by default")};
  Option<int> threads{*this, "threads", llvm::cl::desc("The threads to balance tiles for")};
};

} // namespace

void registerPasses() {
  registerDifferentiationPasses();
  registerCodegenPasses();
  PassPipelineRegistration<PipelineOptions>(
      "ad-pipeline", "Resolves every request, and lowers the result to the LLVM dialect",
      [](OpPassManager &manager, const PipelineOptions &options) {
        buildDifferentiatePipeline(
            manager,
            {.ties = options.ties, .strongZero = options.strongZero, .lowerLinearOps = false});
        manager.addPass(createLowerToLLVMPass(
            {.triple = options.triple, .cpu = options.cpu, .threads = options.threads}));
      });
}

} // namespace mlir::ad
