#include "AD/Pipeline.h"

#include "AD/Runtime/AheadOfTime.h"

#include "mlir/Pass/PassRegistry.h"

namespace mlir::ad {
namespace {

struct PipelineOptions : mlir::detail::PassOptions {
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
  Option<bool> remarks{*this, "remarks", llvm::cl::desc("Name each op that runs as plain loops")};

  DifferentiateOptions forDifferentiation() const {
    return {.ties = ties, .strongZero = strongZero, .lowerLinearOps = false};
  }
  CodegenOptions forCodegen() const { return {.triple = triple, .cpu = cpu, .threads = threads}; }
};

struct CompileOptions : PipelineOptions {
  Option<std::string> output{*this, "output", llvm::cl::desc("The '.o' or '.so' file to write")};
};

class WriteFilePass : public PassWrapper<WriteFilePass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(WriteFilePass)

  WriteFilePass(std::string path, CodegenOptions options)
      : path(std::move(path)), options(std::move(options)) {}

  void getDependentDialects(DialectRegistry &registry) const override { registerCodegen(registry); }

  void runOnOperation() override {
    if (failed(compileToFile(getOperation().clone(), path, options)))
      signalPassFailure();
  }

private:
  std::string path;
  CodegenOptions options;
};

/// Runs a pass, and drops its remarks.
class QuietPass : public PassWrapper<QuietPass, OperationPass<ModuleOp>> {
public:
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(QuietPass)

  explicit QuietPass(std::unique_ptr<Pass> pass) { inner.addPass(std::move(pass)); }

  void getDependentDialects(DialectRegistry &registry) const override {
    inner.getDependentDialects(registry);
  }

  void runOnOperation() override {
    ScopedDiagnosticHandler handler(&getContext(), [](Diagnostic &diagnostic) {
      return success(diagnostic.getSeverity() == DiagnosticSeverity::Remark);
    });
    if (failed(runPipeline(inner, getOperation())))
      signalPassFailure();
  }

private:
  OpPassManager inner{ModuleOp::getOperationName()};
};

/// Differentiation, and then the pass that `makeLast` gives.
template <typename Options>
void registerPipeline(StringRef name, StringRef description,
                      std::unique_ptr<Pass> (*makeLast)(const Options &)) {
  registerPassPipeline(
      name, description,
      [makeLast](OpPassManager &manager, StringRef text,
                 function_ref<LogicalResult(const Twine &)>) {
        Options options;
        if (failed(options.parseFromString(text)))
          return failure();
        buildDifferentiatePipeline(manager, options.forDifferentiation());
        manager.addPass(options.remarks ? makeLast(options)
                                        : std::make_unique<QuietPass>(makeLast(options)));
        return success();
      },
      [](function_ref<void(const mlir::detail::PassOptions &)> describe) { describe(Options()); });
}

} // namespace

void registerPasses() {
  registerDifferentiationPasses();
  registerCodegenPasses();
  registerPipeline<PipelineOptions>(
      "ad-pipeline", "Resolves every request, and lowers the result to the LLVM dialect",
      [](const PipelineOptions &options) { return createLowerToLLVMPass(options.forCodegen()); });
  registerPipeline<CompileOptions>(
      "ad-compile", "Resolves every request, and writes machine code and a C header",
      [](const CompileOptions &options) -> std::unique_ptr<Pass> {
        return std::make_unique<WriteFilePass>(options.output, options.forCodegen());
      });
}

} // namespace mlir::ad
