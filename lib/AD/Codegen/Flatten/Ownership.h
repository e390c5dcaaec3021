// Decides which updates of a private tensor happen in place.

#ifndef AD_CODEGEN_FLATTEN_OWNERSHIP_H
#define AD_CODEGEN_FLATTEN_OWNERSHIP_H

#include "mlir/IR/Operation.h"

namespace mlir::ad::codegen {

/// True for an op whose result is its first operand in another shape. No other op gives two tensors
/// that are both in use the same private array.
bool isReshape(Operation *op);

/// True if nothing reads the tensor, in any shape, once the user of this operand has begun.
bool isLastUse(OpOperand &operand);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FLATTEN_OWNERSHIP_H
