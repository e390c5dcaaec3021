// The `ad_kernel` dialect.

#ifndef AD_CODEGEN_IR_KERNELOPS_H
#define AD_CODEGEN_IR_KERNELOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "KernelDialect.h.inc"

#define GET_ATTRDEF_CLASSES
#include "KernelAttributes.h.inc"

#define GET_OP_CLASSES
#include "KernelOps.h.inc"

namespace mlir::ad::codegen {

/// A nest has at most this many loops.
constexpr unsigned maxLoops = 24;

constexpr StringLiteral indexFault = "an index is out of range; the index and the size are";

/// Marks a result of an entry point whose last dimension holds the parts of complex numbers.
constexpr StringLiteral pairsAttrName = "ad_kernel.pairs";

/// Marks the function of a `brief` kernel.
constexpr StringLiteral briefAttrName = "ad_kernel.brief";

/// True for the scalar types that nests compute with.
bool isNestType(Type type);
/// True for an op that a nest applies to scalars as it is.
bool isNestArithmetic(Operation *op);

/// What the block of an `ad_kernel.forall` has for an operand.
Type flatTypeOf(Type operand);

/// True for an op that becomes a function which tasks run.
inline bool isKernel(Operation *op) { return isa<kernel::LaunchOp, kernel::ForallOp>(op); }

/// True for a kernel, or another function that the emitter added.
inline bool isGenerated(Operation *function) {
  return SymbolTable::getSymbolName(function).getValue().starts_with("ad.");
}

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_IR_KERNELOPS_H
