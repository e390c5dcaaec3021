// The ops of `bufferization` that only say where a tensor is to be kept.

#include "AD/Builders/Values.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::bufferization;

static void addAllocationFlows(AllocTensorOp op, FlowGraph &graph) {
  if (op.getCopy())
    graph.addData(op.getCopy(), op);
  for (Value size : op.getDynamicSizes())
    graph.addControl(size, op);
}

static LogicalResult decomposeAllocation(AllocTensorOp op, DecomposeBuilder &b) {
  return op.getCopy() ? b.replace(op, op.getCopy()) : failure();
}

/// Nothing of the destination stays.
static void addMaterializationFlows(MaterializeInDestinationOp op, FlowGraph &graph) {
  for (Value result : op->getResults())
    graph.addData(op.getSource(), result);
}

static LogicalResult decomposeMaterialization(MaterializeInDestinationOp op, DecomposeBuilder &b) {
  return b.replace(op, castTo(b, op.getSource(), op->getResult(0).getType()));
}

void ad::attachBufferizationRules(MLIRContext *context) {
  attachRule<addAllocationFlows>(context);
  attachRule<decomposeAllocation>(context);
  attachRule<addMaterializationFlows>(context);
  attachRule<decomposeMaterialization>(context);
}
