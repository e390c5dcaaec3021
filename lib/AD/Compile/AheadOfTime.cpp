#include "AD/Runtime/AheadOfTime.h"

#include "AD/Algorithms/Lowering.h"
#include "AD/Routines/Routines.h"
#include "Header.h"
#include "Objects.h"

#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"
#include "llvm/TargetParser/Host.h"

// The archive of the native routines, so that no installation has to find it.
asm(".pushsection .rodata\n"
    "adRoutinesStart: .incbin \"" AD_ROUTINES_ARCHIVE "\"\n"
    "adRoutinesEnd: .popsection");
extern "C" [[gnu::visibility("hidden")]] const char adRoutinesStart[], adRoutinesEnd[];

namespace mlir::ad {
namespace {

llvm::Error write(StringRef path, StringRef contents) {
  return llvm::writeToOutput(path, [&](raw_ostream &stream) {
    stream << contents;
    return llvm::Error::success();
  });
}

llvm::Error writeRoutines(StringRef path) {
  return write(path, StringRef(adRoutinesStart, uintptr_t(adRoutinesEnd) - uintptr_t(adRoutinesStart)));
}

llvm::Error writeObject(StringRef path, StringRef object, bool callsRoutines) {
  SmallString<128> archive(path);
  llvm::sys::path::remove_filename(archive);
  llvm::sys::path::append(archive, "libmlir_ad_routines.a");
  if (llvm::Error error = write(path, object))
    return error;
  return callsRoutines ? writeRoutines(archive) : llvm::Error::success();
}

llvm::Error linkShared(StringRef path, StringRef object, bool callsRoutines) {
  SmallString<128> temporary, archive, output(path);
  for (auto [kind, file] : {std::pair{"o", &temporary}, {"a", &archive}})
    if (std::error_code error = llvm::sys::fs::createTemporaryFile("mlir-ad", kind, *file))
      return llvm::errorCodeToError(error);
  llvm::FileRemover remover(temporary), archiveRemover(archive);
  if (llvm::Error error = write(temporary, object))
    return error;
  if (llvm::Error error = callsRoutines ? writeRoutines(archive) : write(archive, "!<arch>\n"))
    return error;
  const char *chosen = std::getenv("CC");
  StringRef name = chosen && *chosen ? chosen : "cc";
  llvm::ErrorOr<std::string> compiler = llvm::sys::findProgramByName(name);
  // A compiler takes a relative path that starts with '@' or '-' for options.
  if (!compiler || llvm::sys::fs::make_absolute(output) ||
      llvm::sys::ExecuteAndWait(*compiler,
                                {*compiler, "-shared", "-o", output, temporary, archive, "-lm"}) != 0)
    return llvm::createStringError(
        "cannot link with '" + name +
        "'; set CC to a C compiler for the target, or ask for a '.o' file");
  return llvm::Error::success();
}

LogicalResult checkExportable(ModuleOp module, ArrayRef<func::FuncOp> exported) {
  if (exported.empty())
    return emitError(module.getLoc(), "the module has no public function to compile");
  for (auto function : module.getOps<func::FuncOp>())
    if (function->hasAttr("ad.host"))
      return function.emitError("a call to the host cannot be compiled ahead of time");
  return success();
}

} // namespace

LogicalResult compileToFile(OwningOpRef<ModuleOp> module, StringRef path,
                            const CodegenOptions &options) {
  Location loc = module->getLoc();
  auto report = [&](llvm::Error error) {
    return error ? LogicalResult(emitError(loc, toString(std::move(error)))) : success();
  };
  StringRef kind = llvm::sys::path::extension(path);
  if (kind != ".o" && kind != ".so")
    return emitError(loc, "the output must end in '.o' or '.so', but is '") << path << "'";
  if (options.profile)
    return emitError(loc, "only the JIT can profile");
  std::string headerPath = path.drop_back(kind.size()).str() + ".h";
  if (auto old = llvm::MemoryBuffer::getFile(headerPath);
      old && (*old)->getBufferSize() > 0 && !(*old)->getBuffer().contains(headerOpening))
    return emitError(loc, "the header would replace '")
           << headerPath << "', which mlir-ad did not write; move it, or name another output";
  llvm::Expected<Target> target = Target::get(options);
  if (!target)
    return report(target.takeError());
  auto exported = llvm::filter_to_vector(module->getOps<func::FuncOp>(),
                                         [](func::FuncOp function) { return function.isPublic(); });
  FailureOr<std::string> header = writeHeader(exported);
  if (failed(header) || failed(checkExportable(*module, exported)))
    return failure();
  SymbolTable symbols(*module);
  for (func::FuncOp function : exported) {
    std::string symbol = symbolFor(function.getName());
    if (Operation *other = symbols.lookup(symbol))
      return other->emitError("the compiled code needs this name; rename the function");
    (void)symbols.rename(function, symbol);
  }

  // The routines are compiled for this machine's architecture alone.
  if (llvm::Triple(target->triple).getArch() != llvm::Triple(llvm::sys::getProcessTriple()).getArch())
    lowerAlgorithms(*module, /*isParallel=*/true);
  if (failed(runSteps(*module, options, codegen::Step::ConvertToLLVM)))
    return failure();
  bool callsRoutines = llvm::any_of(module->getOps<SymbolOpInterface>(), [](SymbolOpInterface symbol) {
    return symbol.getName().starts_with(routines::namePrefix);
  });
  FailureOr<LLVMCode> code = LLVMCode::translate(*module);
  if (failed(code))
    return failure();
  std::string object = code->finish(*target, llvm::CodeGenFileType::ObjectFile);
  if (failed(report((kind == ".o" ? writeObject : linkShared)(path, object, callsRoutines))))
    return failure();
  return report(write(headerPath, *header));
}

} // namespace mlir::ad
