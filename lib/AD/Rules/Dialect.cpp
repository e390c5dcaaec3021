// The rules of the `ad` dialect's own ops, other than calls and `ad.scale`.

#include "AD/Builders/Generic.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/LinalgBatch.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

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

static void addScatterFlows(ScatterAddOp op, FlowGraph &graph) {
  graph.addData(op.getUpdates(), op);
  graph.addData(op.getDest(), op);
  for (Value index : op.getBody()->back().getOperands())
    graph.addControl(index, op);
}

static void checkScatterAdd(ScatterAddOp op, LinearityCheck &check) {
  requireLinearOperands(op, check);
  visitUsedValuesDefinedAbove(op.getPosition(),
                              [&](OpOperand *use) { check.requireResidual(use->get()); });
}

static LogicalResult transposeScatterAdd(ScatterAddOp op, TransposeBuilder &b) {
  Value cotangent = b.getCotangent(op);
  if (b.isLinear(op.getUpdates())) {
    GenericBuilder gather(b, b.getSizes(op.getUpdates()));
    b.map(op.getBody()->getArguments(), gather.getIndices());
    b.emitResiduals(*op.getBody());
    Value element =
        tensor::ExtractOp::create(b, cotangent, b.lookup(op.getBody()->back().getOperands()));
    b.addCotangent(op.getUpdates(), castTo(b, gather.collect(element), op.getUpdates().getType()));
  }
  b.addCotangent(op.getDest(), cotangent);
  return success();
}

static LogicalResult batchScatterAdd(ScatterAddOp op, BatchBuilder &b) {
  bool isCopied = true;
  Value updates = b.getBatched(op.getUpdates()), destination = b.getBatched(op.getDest());
  b.map(op, createScatterAdd(b, updates, destination, [&](ValueRange indices) {
          FailureOr<SmallVector<Value>> position =
              copyForRow(b, *op.getBody(), indices.drop_front(), indices[0]);
          isCopied = succeeded(position);
          SmallVector<Value> all{indices[0]};
          llvm::append_range(all, position.value_or(SmallVector<Value>()));
          return all;
        }));
  return success(isCopied);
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
  attachTo<applyToTangents, BarrierOp, ScatterAddOp, SizedOp>(context);
  attachToOps<transposeIdentity, requireLinearOperands, SizedOp, BarrierOp>(context);
  attachTo<batchIdentity, StopGradientOp, BarrierOp>(context);
  attachRule<addScatterFlows>(context);
  attachRule<transposeScatterAdd, checkScatterAdd>(context);
  attachRule<batchScatterAdd>(context);
}
