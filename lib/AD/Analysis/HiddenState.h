// The state that an op reaches without naming it in an operand: globals, and whatever an unknown op
// or a function without a body keeps.

#ifndef AD_ANALYSIS_HIDDENSTATE_H
#define AD_ANALYSIS_HIDDENSTATE_H

#include "AD/Analysis/Calls.h"

namespace mlir::ad {

struct HiddenEffects {
  bool reads = false, writes = false;
};

class HiddenState {
public:
  explicit HiddenState(SymbolTable &symbols) : symbols(symbols), calls(symbols) {}

  /// Without `countsUnknown`, only the globals that the module both reads and writes count. A call
  /// with a custom rule has the effects of its function on those.
  HiddenEffects getEffects(Operation *op, bool countsUnknown);

private:
  HiddenEffects getEffectsOnGlobals(Operation *op, DenseSet<Operation *> &visited);
  bool isUnknown(Operation *op);
  bool isReadAndWritten(SymbolRefAttr global);

  SymbolTable &symbols;
  CallGraph calls;
  std::optional<DenseMap<Attribute, HiddenEffects>> globals;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_HIDDENSTATE_H
