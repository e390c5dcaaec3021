#ifndef AD_COMPILE_HEADER_H
#define AD_COMPILE_HEADER_H

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace mlir::ad {

/// What every header that we write starts with. Such a file may be replaced.
constexpr StringLiteral headerOpening = "/* Written by mlir-ad.";

/// The symbol of the `AdFunction` for the public function `name`.
std::string symbolFor(StringRef name);
/// A C header in which each of `functions` is `ad_<name>`, with typed parameters.
FailureOr<std::string> writeHeader(ArrayRef<func::FuncOp> functions);

} // namespace mlir::ad

#endif // AD_COMPILE_HEADER_H
