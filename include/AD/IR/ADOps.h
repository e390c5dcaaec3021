// The `ad` dialect and its ops.

#ifndef AD_IR_ADOPS_H
#define AD_IR_ADOPS_H

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Dialect.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/ControlFlowInterfaces.h"
#include "mlir/Interfaces/DestinationStyleOpInterface.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include "AD/IR/ADDialect.h.inc"

#define GET_OP_CLASSES
#include "AD/IR/ADOps.h.inc"

#endif // AD_IR_ADOPS_H
