// Adds the dialect and the passes to a stock mlir-opt.

#include "AD/Pipeline.h"

#include "mlir/Tools/Plugins/DialectPlugin.h"
#include "mlir/Tools/Plugins/PassPlugin.h"

extern "C" mlir::DialectPluginLibraryInfo mlirGetDialectPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mlir-ad", LLVM_VERSION_STRING,
          [](mlir::DialectRegistry *registry) {
            mlir::ad::registerDifferentiation(*registry);
            mlir::ad::registerCodegen(*registry);
          }};
}

extern "C" mlir::PassPluginLibraryInfo mlirGetPassPluginInfo() {
  return {MLIR_PLUGIN_API_VERSION, "mlir-ad", LLVM_VERSION_STRING, mlir::ad::registerPasses};
}
