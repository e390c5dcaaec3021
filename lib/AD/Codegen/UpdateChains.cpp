#include "UpdateChains.h"

#include "AD/Builders/Inline.h"
#include "IR/KernelOps.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

namespace mlir::ad::codegen {
namespace {

constexpr size_t shortestHiddenChain = 16;

/// The tensor that `op` makes its only result from, or null.
Value updatedBy(Operation *op) {
  if (!isa<tensor::InsertOp, kernel::StoreOp, kernel::LaunchOp>(op) || op->getNumResults() != 1)
    return nullptr;
  return cast<DestinationStyleOpInterface>(op).getDpsInits()[0];
}

bool onlyReads(OpOperand &use) {
  auto launch = dyn_cast<kernel::LaunchOp>(use.getOwner());
  return launch ? !launch.isDpsInit(&use) : isa<tensor::ExtractOp, kernel::LoadOp>(use.getOwner());
}

/// The update of `tensor`, if it has one and is otherwise only read before that in its block.
Value nextVersionOf(Value tensor) {
  auto *update = llvm::find_singleton<OpOperand>(
      tensor.getUses(), [](OpOperand &use, bool) { return onlyReads(use) ? nullptr : &use; });
  if (!update || updatedBy(update->getOwner()) != tensor)
    return nullptr;
  Operation *last = update->getOwner();
  bool isLast = llvm::all_of(tensor.getUses(), [&](OpOperand &use) {
    return use.getOwner()->getBlock() == tensor.getParentBlock() &&
           (&use == update || (use.getOwner()->getBlock() == last->getBlock() &&
                               use.getOwner()->isBeforeInBlock(last)));
  });
  return isLast ? last->getResult(0) : nullptr;
}

void moveToBuffer(OpOperand &use, Value buffer) {
  Operation *op = use.getOwner();
  OpBuilder builder(op);
  if (auto extract = dyn_cast<tensor::ExtractOp>(op))
    return replaceOp(
        op, memref::LoadOp::create(builder, op->getLoc(), buffer, extract.getIndices()).getResult());
  if (onlyReads(use))
    return use.set(buffer);
  if (auto insert = dyn_cast<tensor::InsertOp>(op)) {
    memref::StoreOp::create(builder, op->getLoc(), insert.getScalar(), buffer, insert.getIndices());
  } else {
    use.set(buffer);
    OperationState state(op->getLoc(), op->getName(), op->getOperands(), {},
                         op->getAttrDictionary().getValue());
    for (Region &region : op->getRegions())
      state.addRegion()->takeBody(region);
    builder.create(state);
  }
  op->erase();
}

} // namespace

UpdateChains::UpdateChains(ModuleOp module) {
  SmallVector<SmallVector<Value>> chains;
  DenseSet<Value> seen;
  module.walk([&](Operation *op) {
    if (!updatedBy(op) || seen.contains(op->getResult(0)))
      return;
    SmallVector<Value> versions;
    for (Value version = op->getResult(0); version; version = nextVersionOf(version))
      versions.push_back(version);
    seen.insert_range(versions);
    if (versions.size() >= shortestHiddenChain)
      chains.push_back(versions);
  });
  for (ArrayRef<Value> versions : chains)
    hide(versions);
}

void UpdateChains::hide(ArrayRef<Value> versions) {
  Value first = versions.front();
  auto type = cast<RankedTensorType>(first.getType());
  Location loc = first.getLoc();
  OpBuilder builder(first.getContext());
  builder.setInsertionPointAfterValue(first);
  auto standIn = UnrealizedConversionCastOp::create(
      builder, loc, MemRefType::get(type.getShape(), type.getElementType()), ValueRange());
  builder.setInsertionPoint(standIn);
  // From the back, so that each update has lost its uses when it is replaced.
  cast<DestinationStyleOpInterface>(versions.back().getDefiningOp()).setDpsInitOperand(0, first);
  for (Value version : llvm::reverse(versions.drop_back()))
    for (OpOperand &use : llvm::make_early_inc_range(version.getUses()))
      if (use.getOwner() != versions.back().getDefiningOp())
        moveToBuffer(use, standIn.getResult(0));
  hidden.push_back(
      {standIn, kernel::LoadOp::create(builder, loc, VectorType::get(1, type.getElementType()),
                                       first, arith::ConstantIndexOp::create(builder, loc, 0))});
}

void UpdateChains::connect() {
  for (auto [standIn, reader] : hidden) {
    replaceOp(standIn, reader->getOperand(0));
    reader->erase();
  }
}

} // namespace mlir::ad::codegen
