#include "AD/Analysis/Calls.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

static constexpr int64_t kSizeLimit = int64_t{1} << 40;

func::FuncOp CallGraph::getCallee(Operation *op) const {
  if (!isa<func::CallOp>(op) && !isa_and_present<ADDialect>(op->getDialect()))
    return nullptr;
  auto name = op->getAttrOfType<FlatSymbolRefAttr>("callee");
  return name ? symbols.lookup<func::FuncOp>(name.getAttr()) : nullptr;
}

Effects CallGraph::getOwnEffects(Operation *op) {
  if (func::FuncOp callee = getCallee(op))
    return summarize(callee).effects;
  if (isa<cf::AssertOp>(op))
    return Effects::Assertions;
  if (isa<SizedOp, BarrierOp, bufferization::AllocTensorOp, tensor::ParallelInsertSliceOp>(op) ||
      op->hasTrait<OpTrait::IsTerminator>())
    return Effects::None;
  if (auto interface = dyn_cast<MemoryEffectOpInterface>(op))
    return interface.hasNoEffect() ? Effects::None : Effects::Any;
  return op->hasTrait<OpTrait::HasRecursiveMemoryEffects>() ? Effects::None : Effects::Any;
}

Effects CallGraph::getEffects(Operation *op) {
  Effects effects = Effects::None;
  op->walk([&](Operation *nested) { effects = std::max(effects, getOwnEffects(nested)); });
  return effects;
}

CallGraph::Summary CallGraph::summarize(func::FuncOp function) {
  if (auto found = summaries.find(function); found != summaries.end())
    return found->second;
  size_t position = open.size();
  bool isUnknown = function.isExternal() && !function->hasAttr(ADDialect::kPureAttrName);
  Summary summary{isUnknown ? Effects::Any : Effects::None, 0, false, position};
  summaries[function] = summary;
  open.push_back(function);
  function.getBody().walk([&](Operation *op) {
    Summary part{Effects::None, 0, false, 0, false};
    if (func::FuncOp callee = getCallee(op))
      part = summarize(callee);
    else
      part.effects = getOwnEffects(op);
    summary.effects = std::max(summary.effects, part.effects);
    summary.size = std::min(summary.size + part.size + 1, kSizeLimit);
    if (part.isOpen) {
      summary.reach = std::min(summary.reach, part.reach);
      summary.isRecursive = true;
      summary.size = kSizeLimit;
    }
  });
  summaries[function] = summary;
  if (summary.reach < position)
    return summary;
  summary.isOpen = false;
  while (open.size() > position)
    summaries[open.pop_back_val()] = summary;
  return summary;
}
