#include "Compiler.h"

#include "AD/Codegen/Passes.h"
#include "AD/Pipeline.h"

#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "mlir/Transforms/Passes.h"

int mlir::ad::python::runOpt(std::vector<std::string> arguments) {
  DialectRegistry registry;
  registerDifferentiation(registry);
  registerCodegen(registry);
  registerPasses();
  registerTransformsPasses();
  SmallVector<char *> pointers;
  for (std::string &argument : arguments)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return asMainReturnCode(MlirOptMain(arguments.size(), pointers.data(),
                                      "Automatic differentiation for MLIR\n", registry));
}
