#include "AD/Runtime/Executable.h"

#include "Loader.h"
#include "ObjectCache.h"

#include "AD/Runtime/Context.h"
#include "Graphviz.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {
namespace {

using codegen::drawKernels, codegen::Step;

/// One name for every entry point, so that none can hide a function of the C library.
constexpr StringLiteral entryName = "mlir_ad_entry";

/// Makes `name` the only public function, settles the threads, and returns the target.
FailureOr<Target> prepare(ModuleOp module, StringRef name, CodegenOptions &options) {
  SymbolTable symbols(module);
  auto entry = symbols.lookup<func::FuncOp>(name);
  if (!entry || entry.isDeclaration())
    return emitError(module.getLoc(), "there is no function '@") << name << "' with a body";
  for (auto function : module.getOps<func::FuncOp>())
    function.setPrivate();
  entry.setPublic();
  if (Operation *other = symbols.lookup(entryName))
    (void)symbols.renameToUnique(other, {});
  (void)symbols.rename(entry, entryName);

  if (options.threads <= 0)
    options.threads = getThreadCount();
  llvm::Expected<Target> target = Target::get(options);
  if (!target)
    return emitError(module.getLoc(), toString(target.takeError()));
  return *target;
}

} // namespace

struct Executable::Loaded {
  LoadedCode code;
  AdFunction function = nullptr;
  Profile profile;
};

Executable::Executable(std::unique_ptr<Loaded> loaded) : loaded(std::move(loaded)) {}

Executable::~Executable() { dropIdleContexts(); }

std::unique_ptr<Executable> Executable::compile(OwningOpRef<ModuleOp> module, StringRef function,
                                                const CodegenOptions &given) {
  CodegenOptions options = given;
  FailureOr<Target> target = prepare(*module, function, options);
  if (failed(target))
    return nullptr;
  Location loc = module->getLoc();
  if (llvm::Error error = target->checkRunsOnHost()) {
    emitError(loc, toString(std::move(error)));
    return nullptr;
  }
  auto loaded = std::make_unique<Loaded>();
  CacheEntry entry(*module, *target, options);
  std::optional<Objects> objects = entry.load();
  if (!objects) {
    if (failed(runSteps(*module, options, Step::LowerLeftovers)))
      return nullptr;
    for (auto callee : module->getOps<func::FuncOp>()) {
      if (callee.isDeclaration() && !loaded->code.canCall(callee.getName())) {
        callee.emitError("'@") << callee.getName()
                               << "' has no body, and no loaded library defines it";
        return nullptr;
      }
    }
    objects = compileInParts(*module, *target, options.checkNaN);
    if (!objects)
      return nullptr;
    entry.store(*objects);
  }
  llvm::Expected<void *> address = loaded->code.link(*objects, entryName);
  if (!address) {
    emitError(loc, "cannot link the compiled code: ") << toString(address.takeError());
    return nullptr;
  }
  loaded->function = reinterpret_cast<AdFunction>(*address);
  return std::unique_ptr<Executable>(new Executable(std::move(loaded)));
}

std::optional<CallError> Executable::call(const AdArray *arguments, AdArray *results,
                                          CallHost &host) const {
  return callInContext(loaded->function, arguments, results, host, loaded->profile);
}

std::vector<KernelProfile> Executable::profile() const {
  std::lock_guard lock(loaded->profile.mutex);
  return loaded->profile.kernels;
}

FailureOr<std::string> printStage(OwningOpRef<ModuleOp> module, StringRef function, Stage stage,
                                  const CodegenOptions &given) {
  CodegenOptions options = given;
  Step last = stage == Stage::Simplified   ? Step::Simplify
              : stage <= Stage::Graphviz   ? Step::ScheduleKernels
              : stage == Stage::Vectorized ? Step::LowerLeftovers
                                           : Step::ConvertToLLVM;
  FailureOr<Target> target = prepare(*module, function, options);
  if (failed(target) || failed(runSteps(*module, options, last)))
    return failure();
  if (stage == Stage::Graphviz)
    return drawKernels(*module);
  if (stage <= Stage::LLVMDialect) {
    std::string text;
    llvm::raw_string_ostream stream(text);
    module->print(stream, OpPrintingFlags().enableDebugInfo());
    return text;
  }
  FailureOr<LLVMCode> code = LLVMCode::translate(*module);
  if (failed(code))
    return failure();
  return code->finish(*target, stage == Stage::Assembly
                                   ? std::optional(llvm::CodeGenFileType::AssemblyFile)
                                   : std::nullopt);
}

} // namespace mlir::ad
