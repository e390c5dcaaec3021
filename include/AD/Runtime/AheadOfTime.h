// Compiles a module for a program that has neither MLIR nor this library.

#ifndef AD_RUNTIME_AHEADOFTIME_H
#define AD_RUNTIME_AHEADOFTIME_H

#include "AD/Codegen/Options.h"

#include "mlir/IR/BuiltinOps.h"

namespace mlir::ad {

/// Writes the public functions of `module` to `path`, which ends in `.o` or `.so`, and a C header
/// beside it. A shared library is linked by `$CC`, or else `cc`. The module holds no request.
LogicalResult compileToFile(OwningOpRef<ModuleOp> module, StringRef path,
                            const CodegenOptions &options = {});

} // namespace mlir::ad

#endif // AD_RUNTIME_AHEADOFTIME_H
