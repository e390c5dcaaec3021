#include "AD/IR/ADOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

#include "AD/IR/ADDialect.cpp.inc"

#define GET_OP_CLASSES
#include "AD/IR/ADOps.cpp.inc"

void ADDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "AD/IR/ADOps.cpp.inc"
      >();
}
