// A libFuzzer target: parses a module, differentiates its last function, and lowers the result.

#include "AD/Pipeline.h"
#include "AD/Pipeline/Input.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/InitAllDialects.h"
#include "mlir/InitAllExtensions.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Pass/PassRegistry.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/xxhash.h"

using namespace mlir;

static const DialectRegistry &getRegistry() {
  static const DialectRegistry registry = [] {
    DialectRegistry all;
    registerAllDialects(all);
    registerAllExtensions(all);
    ad::registerDifferentiation(all);
    ad::registerCodegen(all);
    ad::registerPasses();
    return all;
  }();
  return registry;
}

/// The same input always takes the same passes, so that a crash repeats.
static std::string choosePasses(StringRef text, StringRef function) {
  static constexpr std::array derivations = {
      "ad-derive{{func={0} mode=jvp},", "ad-derive{{func={0} mode=vjp},",
      "ad-derive{{func={0} mode=vjp},", "ad-derive{{func={0} mode=transpose},",
      "ad-derive{{func={0} mode=vjp}, ad-derive{{func={0}_vjp mode=vjp},"};
  static constexpr std::array stages = {"ad-pipeline", "ad-pipeline{threads=2 ties=first}",
                                        "ad-jvp, ad-unzip, ad-transpose, ad-differentiate"};
  uint64_t choice = llvm::xxh3_64bits(text);
  const char *stage = stages[(choice >> 32) % stages.size()];
  if (function.empty() || text.contains(" wrt "))
    return stage;
  return llvm::formatv(derivations[choice % derivations.size()], function).str() + stage;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  // The lexer needs a final zero.
  std::string text(reinterpret_cast<const char *>(data), size);
  if (llvm::errorToBool(ad::prepareInput(text, "input").takeError()))
    return 0;
  MLIRContext context(getRegistry(), MLIRContext::Threading::DISABLED);
  ScopedDiagnosticHandler quiet(&context, [](Diagnostic &) { return success(); });
  OwningOpRef<ModuleOp> module = parseSourceString<ModuleOp>(text, &context);
  if (!module)
    return 0;
  StringRef function;
  for (func::FuncOp candidate : module->getOps<func::FuncOp>())
    function = candidate.getName();
  PassManager manager(&context);
  if (succeeded(parsePassPipeline(choosePasses(text, function), manager, llvm::nulls())))
    (void)manager.run(*module);
  return 0;
}
