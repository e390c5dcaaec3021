#include "Compiler.h"

#include "AD/Pipeline/Input.h"

#include "mlir/Transforms/Passes.h"

int mlir::ad::python::runOpt(std::vector<std::string> arguments) {
  DialectRegistry registry;
  registerTransformsPasses();
  SmallVector<char *> pointers;
  for (std::string &argument : arguments)
    pointers.push_back(argument.data());
  pointers.push_back(nullptr);
  return runOptTool(arguments.size(), pointers.data(), registry);
}
