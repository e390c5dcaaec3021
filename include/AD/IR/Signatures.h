// The signatures that requests and custom rules have, given the function that they name.

#ifndef AD_IR_SIGNATURES_H
#define AD_IR_SIGNATURES_H

#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/Diagnostics.h"

namespace mlir::ad {

/// One for each derivative request. `Grad` and `ValueAndGrad` are both `ad.grad`.
enum class Mode { Jvp, Vjp, Grad, ValueAndGrad, Linearize, Pushforward, Pullback, Transpose };

/// The type of a request on the function `name`. Null after an error, if the request is invalid.
FunctionType getRequestType(Mode mode, FlatSymbolRefAttr name, FunctionType function,
                            ArrayRef<int64_t> wrt, function_ref<InFlightDiagnostic()> emitError);

/// Whether the type is a scalar, a fixed-size vector or a ranked tensor.
bool isBatchable(Type type);

/// The type of a batch of `size` values of such a type.
RankedTensorType getBatchType(Type type, int64_t size, int64_t axis = 0);

} // namespace mlir::ad

#endif // AD_IR_SIGNATURES_H
