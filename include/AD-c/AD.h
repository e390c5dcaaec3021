/* The C interface, in the style of MLIR's own. Passes run through `mlirParsePassPipeline`, and
   errors are diagnostics of the module's context. */

#ifndef AD_C_AD_H
#define AD_C_AD_H

#include "AD/Runtime/ABI.h"

#include "mlir-c/IR.h"

#ifdef __cplusplus
extern "C" {
#endif

MLIR_DECLARE_CAPI_DIALECT_REGISTRATION(AD, ad);

/* Adds the `ad` dialect, the upstream dialects that it works on, and their rules. */
MLIR_CAPI_EXPORTED void mlirADRegisterDialects(MlirDialectRegistry registry);
/* Makes every pass of this project known by its name. */
MLIR_CAPI_EXPORTED void mlirADRegisterPasses(void);

/* Machine code for one function. Many threads may call it at once. */
typedef struct MlirADExecutable {
  void *ptr;
} MlirADExecutable;

/* Resolves the requests in a copy of `module`, and compiles its `function` for this machine. The
   result is null on failure. */
MLIR_CAPI_EXPORTED MlirADExecutable mlirADExecutableCreate(MlirModule module,
                                                           MlirStringRef function);
MLIR_CAPI_EXPORTED void mlirADExecutableDestroy(MlirADExecutable executable);
static inline bool mlirADExecutableIsNull(MlirADExecutable executable) { return !executable.ptr; }

/* The arrays are those of an `AdFunction`. After a call that succeeds, the caller must `free` the
   data of each result whose shape is dynamic. After one that fails, `onError` has got the reason,
   unless it is null. */
MLIR_CAPI_EXPORTED AdStatus mlirADExecutableCall(MlirADExecutable executable,
                                                 const AdArray *arguments, AdArray *results,
                                                 MlirStringCallback onError, void *userData);

#ifdef __cplusplus
}
#endif

#endif /* AD_C_AD_H */
