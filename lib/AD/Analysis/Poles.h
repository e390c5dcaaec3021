// Finds where a zero of the chain rule may hide a pole, or a kink under a second derivative.
//
// In a JVP, a pole is a tangent that is divided by a varied value, where that value is 0. A factor
// is inexact if it may be 0 because of a pole, as `sqrt(x)` is. The JVP is at risk if a tangent
// that passed a pole meets such a factor. docs/numerics.md has the rule that this serves.

#ifndef AD_ANALYSIS_POLES_H
#define AD_ANALYSIS_POLES_H

#include "AD/Analysis/Calls.h"
#include "AD/Analysis/Flow.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::ad {

/// What a product of a tangent and a factor may be.
struct Hazards {
  bool isPole = false, isKink = false, isInexact = false;
  bool isSecond = false;
};

/// A function, for one combination of what is known of its arguments.
struct PoleContext {
  func::FuncOp function;
  /// The products and quotients of a tangent, which is their first operand unless it `isSecond`.
  llvm::MapVector<Operation *, Hazards> products;
  /// The calls that are given a tangent.
  llvm::MapVector<Operation *, const PoleContext *> calls;
};

class PoleAnalysis {
public:
  /// With `findsKinks`, a tangent times an `ad.sign` is a hazard, and that sign is inexact.
  PoleAnalysis(CallGraph &calls, func::FuncOp function, const Positions &varied,
               const Positions &tangents, bool findsKinks);
  ~PoleAnalysis();

  const PoleContext &getRoot() const;

  bool isAtRisk = false;
  /// Whether an op on a varied value may meet a pole, with or without tangents.
  bool hasPole = false;
  /// The ops that are given a tangent that passed a pole or a kink.
  SetVector<Operation *> carriers;

private:
  class Visit;
  using Traits = uint16_t;

  Visit &visit(func::FuncOp function, ArrayRef<Traits> arguments);

  CallGraph &calls;
  bool findsKinks;
  std::map<std::pair<Operation *, SmallVector<Traits>>, std::unique_ptr<Visit>> visits;
  Visit *root = nullptr;
  /// A recursive call is answered by the last round's results, so rounds repeat until those hold.
  int round = 0;
  bool usedGuess = false, changedResults = false;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_POLES_H
