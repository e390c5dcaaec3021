#include "Compiler.h"

#include "AD/Pipeline/Input.h"

#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Transforms/Passes.h"

int mlir::ad::python::runOpt(std::vector<std::string> arguments) {
  DialectRegistry registry;
  registry.insert<ml_program::MLProgramDialect>();
  registerTransformsPasses();
  SmallVector<char *> pointers;
  for (std::string &argument : arguments)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return runOptTool(arguments.size(), pointers.data(), registry);
}
