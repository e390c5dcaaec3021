/* Derives, compiles and calls a gradient through the C interface. */

#include "AD-c/AD.h"

#include "mlir-c/Pass.h"

#include <stdio.h>
#include <stdlib.h>

static const char source[] = "func.func @f(%x: tensor<?xf64>, %i: index) -> f64 {\n"
                             "  %e = tensor.extract %x[%i] : tensor<?xf64>\n"
                             "  %y = arith.mulf %e, %e : f64\n"
                             "  return %y : f64\n"
                             "}";

static void print(MlirStringRef text, void *unused) {
  (void)unused;
  printf("%.*s\n", (int)text.length, text.data);
}

static MlirStringRef text(const char *characters) {
  return mlirStringRefCreateFromCString(characters);
}

static void callAt(MlirADExecutable gradient, int64_t index) {
  double x[] = {1, 2, 3};
  int64_t size = 3, resultSize = 0;
  AdArray arguments[] = {{x, &size}, {&index, NULL}}, result = {NULL, &resultSize};
  AdStatus status = mlirADExecutableCall(gradient, arguments, &result, print, NULL);
  printf("status %d\n", status);
  if (status != AD_OK)
    return;
  const double *slopes = result.data;
  printf("%d slopes: %g %g %g\n", (int)resultSize, slopes[0], slopes[1], slopes[2]);
  free(result.data);
}

int main(void) {
  MlirDialectRegistry registry = mlirDialectRegistryCreate();
  mlirADRegisterDialects(registry);
  mlirADRegisterPasses();
  MlirContext context = mlirContextCreateWithRegistry(registry, false);
  print(mlirDialectHandleGetNamespace(mlirGetDialectHandle__ad__()), NULL);

  MlirModule module = mlirModuleCreateParse(context, text(source));
  MlirPassManager passes = mlirPassManagerCreate(context);
  mlirParsePassPipeline(mlirPassManagerGetAsOpPassManager(passes),
                        text("builtin.module(ad-derive{func=f mode=grad})"), print, NULL);
  mlirPassManagerRunOnOp(passes, mlirModuleGetOperation(module));
  printf("unknown function: %d\n",
         mlirADExecutableIsNull(mlirADExecutableCreate(module, text("g"))));
  MlirADExecutable gradient = mlirADExecutableCreate(module, text("f_grad"));
  mlirPassManagerDestroy(passes);
  mlirModuleDestroy(module);
  mlirContextDestroy(context);
  mlirDialectRegistryDestroy(registry);

  callAt(gradient, 7);
  callAt(gradient, 2);
  mlirADExecutableDestroy(gradient);
  return 0;
}
