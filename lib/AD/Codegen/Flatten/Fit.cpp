// Decides which parallel loops run in lanes.

#include "Flatten/Flatten.h"

#include "AD/Analysis/Parallel.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/UB/IR/UBOps.h"

namespace mlir::ad::codegen {
namespace {

/// An op may take this many steps for each lane that the loop fills. A larger one fills vectors by
/// itself, and a larger product gains from the micro-kernel.
constexpr int64_t stepsPerLane = 1024;
constexpr int64_t mostLanes = 4;
/// So many iterations repay the start of a kernel. A loop of unknown length is taken to have them.
constexpr int64_t longLoop = 256;
/// Each lane has a copy of a private tensor, such as the tape of a long loop.
constexpr int64_t mostPrivateElements = 1 << 24;

bool isSmall(ArrayRef<int64_t> shape, int64_t most) {
  return ShapedType::isStaticShape(shape) &&
         std::accumulate(shape.begin(), shape.end(), 1.0, std::multiplies()) <= double(most);
}

bool hasLaneType(Value value) {
  auto tensor = dyn_cast<RankedTensorType>(value.getType());
  return isNestType(tensor ? tensor.getElementType() : value.getType());
}

bool fits(Operation *op, int64_t mostSteps) {
  if (!llvm::all_of(op->getOperands(), hasLaneType) || !llvm::all_of(op->getResults(), hasLaneType))
    return false;
  auto tensors = llvm::make_filter_range(op->getResultTypes(), llvm::IsaPred<TensorType>);
  for (Type type : tensors)
    if (auto tensor = cast<TensorType>(type);
        tensor.hasStaticShape() && !isSmall(tensor.getShape(), mostPrivateElements))
      return false;
  if (auto structured = dyn_cast<linalg::LinalgOp>(op))
    return (isa<linalg::FillOp>(op) && op->getRegion(0).front().getOperations().size() == 1) ||
           isSmall(structured.getStaticLoopRanges(), mostSteps);
  if (isa<ScatterAddOp, ScatterOp>(op))
    return isSmall(cast<ShapedType>(op->getOperand(0).getType()).getShape(), mostSteps);
  if (isa<tensor::GenerateOp, tensor::PadOp, tensor::ConcatOp>(op))
    return isSmall(cast<TensorType>(op->getResult(0).getType()).getShape(), mostSteps);
  if (isNestArithmetic(op) || isa<arith::ConstantOp, ub::PoisonOp>(op))
    return tensors.empty();
  return isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::IndexSwitchOp, scf::ForallOp, scf::YieldOp,
             scf::ConditionOp, scf::InParallelOp, tensor::EmptyOp, tensor::ExtractOp,
             tensor::InsertOp, tensor::ExtractSliceOp, tensor::InsertSliceOp,
             tensor::ParallelInsertSliceOp, tensor::FromElementsOp, tensor::SplatOp, tensor::DimOp,
             tensor::CastOp, tensor::ReshapeOp, tensor::CollapseShapeOp, tensor::ExpandShapeOp,
             tensor::YieldOp, linalg::IndexOp, linalg::YieldOp, affine::AffineApplyOp,
             affine::AffineMinOp, affine::AffineMaxOp, BarrierOp, YieldOp, cf::AssertOp,
             kernel::CheckOp, kernel::GreatestOp>(op);
}

} // namespace

bool fitsLanes(scf::ForallOp loop) {
  int64_t count = countIterations(loop).value_or(longLoop);
  auto check = [&](Operation *op) -> WalkResult {
    // Of two parallel loops the inner one gets the lanes if it is the longer, or long enough.
    if (auto inner = dyn_cast<scf::ForallOp>(op);
        inner && countIterations(inner).value_or(longLoop) > std::min(count, longLoop - 1))
      return failure();
    return success(fits(op, std::min(count, mostLanes) * stepsPerLane));
  };
  return count > 1 && llvm::all_of(loop.getOutputs(), hasLaneType) &&
         !loop.getBody()->walk(check).wasInterrupted();
}

} // namespace mlir::ad::codegen
