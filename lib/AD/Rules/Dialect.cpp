// The rules of the `ad` dialect's own ops that only mark a value.

#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

using namespace mlir;
using namespace mlir::ad;

static LogicalResult transposeIdentity(Operation *op, TransposeBuilder &b) {
  b.addCotangent(op->getOperand(0), b.getCotangent(op->getResult(0)));
  return success();
}

static LogicalResult batchIdentity(Operation *op, BatchBuilder &b) {
  Operation *batched = b.copy(op);
  batched->getResult(0).setType(batched->getOperand(0).getType());
  return success();
}

static void addCarrierFlows(WithTangentOfOp op, FlowGraph &graph) {
  graph.addData(op.getCarrier(), op);
  graph.addControl(op.getValue(), op);
}

static LogicalResult differentiateCarrier(WithTangentOfOp op, JvpBuilder &b) {
  b.copy(op);
  b.setTangent(op, b.getTangent(op.getCarrier()));
  return success();
}

/// A batch retries as one, so that its branch stays a branch.
static void addNoFlows(NeedsRetryOp, FlowGraph &) {}

static LogicalResult batchRetry(NeedsRetryOp op, BatchBuilder &b) {
  b.copy(op);
  return success();
}

void ad::attachDialectRules(MLIRContext *context) {
  attachRule<addCarrierFlows>(context);
  attachRule<differentiateCarrier>(context);
  attachRule<addNoFlows>(context);
  attachRule<batchRetry>(context);
  attachTo<addControlFlows, StopGradientOp>(context);
  attachTo<applyToTangents, BarrierOp, SizedOp>(context);
  attachToOps<transposeIdentity, requireLinearOperands, SizedOp, BarrierOp>(context);
  attachTo<batchIdentity, StopGradientOp, BarrierOp>(context);
}
