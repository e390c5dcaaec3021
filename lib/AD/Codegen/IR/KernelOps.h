// The `ad_kernel` dialect.

#ifndef AD_CODEGEN_IR_KERNELOPS_H
#define AD_CODEGEN_IR_KERNELOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"

#include "KernelDialect.h.inc"

#define GET_OP_CLASSES
#include "KernelOps.h.inc"

namespace mlir::ad::codegen {
constexpr StringLiteral indexFault = "an index is out of range; the index and the size are";
} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_IR_KERNELOPS_H
