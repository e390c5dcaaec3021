#include "Loader.h"

#include "AD/Routines/Routines.h"

#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

#include <atomic>

namespace mlir::ad {
namespace {

namespace orc = llvm::orc;

orc::SymbolMap getRoutines(orc::LLJIT &jit) {
  using namespace routines;
  constexpr std::pair<const char *, Routine *> all[] = {
      {"cholesky", cholesky}, {"eigh", eigh}, {"fft", fft}, {"lu", lu}, {"qr", qr}, {"solve", solve},
      {"sort", routines::sort}, {"svd", svd}, {"triangular_solve", triangularSolve}};
  orc::SymbolMap symbols;
  for (auto [name, routine] : all)
    symbols[jit.mangleAndIntern(std::string(namePrefix) + name)] = {
        orc::ExecutorAddr::fromPtr(routine), llvm::JITSymbolFlags::Exported};
  return symbols;
}

/// Never destroyed: functions may be dropped while the process exits.
orc::LLJIT &jit() {
  static orc::LLJIT *shared = [] {
    auto made =
        llvm::cantFail(orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create());
    made->getExecutionSession().setErrorReporter(llvm::consumeError);
    // A host that loads us privately does not expose what we link with.
    for (const char *name : {"libm.so.6", "libgcc_s.so.1"})
      made->getProcessSymbolsJITDylib()->addGenerator(
          llvm::cantFail(orc::DynamicLibrarySearchGenerator::Load(name, 0)));
    llvm::cantFail(made->getProcessSymbolsJITDylib()->define(orc::absoluteSymbols(getRoutines(*made))));
    return made.release();
  }();
  return *shared;
}

} // namespace

LoadedCode::LoadedCode() {
  static std::atomic<uint64_t> count = 0;
  library = &llvm::cantFail(jit().createJITDylib("function" + std::to_string(count++)));
}

LoadedCode::~LoadedCode() {
  llvm::consumeError(jit().getExecutionSession().removeJITDylib(*library));
}

llvm::Expected<void *> LoadedCode::link(const Objects &objects, StringRef symbol) {
  for (const std::string &object : objects)
    if (llvm::Error error =
            jit().addObjectFile(*library, llvm::MemoryBuffer::getMemBufferCopy(object)))
      return error;
  llvm::Expected<orc::ExecutorAddr> address = jit().lookup(*library, symbol);
  if (!address)
    return address.takeError();
  return address->toPtr<void *>();
}

bool LoadedCode::canCall(StringRef symbol) {
  return llvm::expectedToOptional(jit().lookup(*jit().getProcessSymbolsJITDylib(), symbol))
      .has_value();
}

} // namespace mlir::ad
