#include "AD-c/AD.h"

#include "AD/IR/ADOps.h"
#include "AD/Pipeline.h"
#include "AD/Runtime/Executable.h"

#include "mlir/CAPI/IR.h"
#include "mlir/CAPI/Registration.h"

using namespace mlir;
using namespace mlir::ad;

MLIR_DEFINE_CAPI_DIALECT_REGISTRATION(AD, ad, ADDialect)
DEFINE_C_API_PTR_METHODS(MlirADExecutable, Executable)

namespace {

struct MallocHost : CallHost {
  void *allocateResult(int64_t, int64_t bytes) override {
    return allocated.emplace_back(std::malloc(bytes + 1));
  }
  SmallVector<void *> allocated;
};

} // namespace

void mlirADRegisterDialects(MlirDialectRegistry registry) {
  registerDifferentiation(*unwrap(registry));
  registerCodegen(*unwrap(registry));
}

void mlirADRegisterPasses() { registerPasses(); }

MlirADExecutable mlirADExecutableCreate(MlirModule module, MlirStringRef function) {
  OwningOpRef<ModuleOp> copy = unwrap(module).clone();
  PassManager manager(copy->getContext());
  buildDifferentiatePipeline(manager, {.lowerLinearOps = false});
  if (failed(manager.run(*copy)))
    return {nullptr};
  return wrap(Executable::compile(std::move(copy), unwrap(function)).release());
}

void mlirADExecutableDestroy(MlirADExecutable executable) { delete unwrap(executable); }

AdStatus mlirADExecutableCall(MlirADExecutable executable, const AdArray *arguments,
                              AdArray *results, MlirStringCallback onError, void *userData) {
  MallocHost host;
  std::optional<CallError> error = unwrap(executable)->call(arguments, results, host);
  if (!error)
    return AD_OK;
  llvm::for_each(host.allocated, std::free);
  if (onError)
    onError(wrap(StringRef(error->message)), userData);
  return AdStatus(error->kind);
}
