#include "AD/Analysis/HiddenState.h"

#include "AD/IR/ADOps.h"
#include "AD/IR/Rules.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

/// Calls `visit` on each effect of `op` that is on no value. The global is null if it has no name.
static void forEachHiddenEffect(Operation *op,
                                function_ref<void(SymbolRefAttr, HiddenEffects)> visit) {
  auto interface = dyn_cast<MemoryEffectOpInterface>(op);
  if (!interface)
    return;
  SmallVector<MemoryEffects::EffectInstance> effects;
  interface.getEffects(effects);
  for (const MemoryEffects::EffectInstance &effect : effects)
    if (!effect.getValue())
      visit(effect.getSymbolRef(), {isa<MemoryEffects::Read>(effect.getEffect()),
                                    isa<MemoryEffects::Write>(effect.getEffect())});
}

static void add(HiddenEffects &all, HiddenEffects more) {
  all = {all.reads || more.reads, all.writes || more.writes};
}

bool HiddenState::isReadAndWritten(SymbolRefAttr global) {
  if (!globals) {
    globals.emplace();
    symbols.getOp()->walk([&](Operation *op) {
      forEachHiddenEffect(
          op, [&](SymbolRefAttr name, HiddenEffects effects) { add((*globals)[name], effects); });
    });
  }
  HiddenEffects effects = globals->lookup(global);
  return effects.reads && effects.writes;
}

HiddenEffects HiddenState::getEffectsOnGlobals(Operation *op, DenseSet<Operation *> &visited) {
  HiddenEffects all;
  forEachHiddenEffect(op, [&](SymbolRefAttr global, HiddenEffects effects) {
    if (global && isReadAndWritten(global))
      add(all, effects);
  });
  if (func::FuncOp callee = calls.getCallee(op);
      callee && calls.getOwnEffects(op) == Effects::Any && visited.insert(callee).second)
    callee.walk([&](Operation *nested) { add(all, getEffectsOnGlobals(nested, visited)); });
  return all;
}

bool HiddenState::isUnknown(Operation *op) {
  // Whoever wrote a rule for an op has said where its derivative goes.
  if (isa<JvpRule, FlowRule, DecomposeRule, cf::AssertOp, vector::PrintOp>(op) ||
      isa_and_present<ADDialect>(op->getDialect()))
    return false;
  if (func::FuncOp callee = calls.getCallee(op);
      callee && callee->hasAttr(ADDialect::kHostAttrName))
    return false;
  return calls.getOwnEffects(op) == Effects::Any;
}

HiddenEffects HiddenState::getEffects(Operation *op, bool countsUnknown) {
  DenseSet<Operation *> visited;
  HiddenEffects all = getEffectsOnGlobals(op, visited);
  if (!countsUnknown || !isUnknown(op))
    return all;
  if (!isa<MemoryEffectOpInterface>(op))
    return {true, true};
  forEachHiddenEffect(op, [&](SymbolRefAttr global, HiddenEffects effects) {
    if (!global)
      add(all, effects);
  });
  return all;
}
