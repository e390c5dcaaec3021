// The `ad` dialect and its ops.

#ifndef AD_IR_ADOPS_H
#define AD_IR_ADOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace mlir::ad {

/// Whether values of this type have tangents: a float or a complex number of floats, a fixed-size
/// vector or a ranked tensor of them that is not sparse, or a `DifferentiableType`.
bool isDifferentiable(Type type);

/// Whether the op is a factorization, a solve, a Fourier transform or a sort.
bool isAlgorithm(Operation *op);

} // namespace mlir::ad

#include "AD/IR/ADDialect.h.inc"

#define GET_TYPEDEF_CLASSES
#include "AD/IR/ADTypes.h.inc"

#define GET_OP_CLASSES
#include "AD/IR/ADOps.h.inc"

#endif // AD_IR_ADOPS_H
