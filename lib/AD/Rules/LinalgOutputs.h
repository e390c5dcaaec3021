// How a structured op forms each of its results, which decides the rule that applies.

#ifndef AD_RULES_LINALGOUTPUTS_H
#define AD_RULES_LINALGOUTPUTS_H

namespace mlir::ad {

enum class Combiner {
  /// Each element is written exactly once, so its old value is just another input.
  None,
  /// Terms are added to the running value, and depend on no running value.
  Sum,
  /// The maximum or minimum of the running value and of such terms.
  Extremum,
  /// Anything else. The order of the loops matters.
  General,
};

struct Output {
  Output(linalg::LinalgOp op, unsigned position);

  Value init, result, running, yielded;
  AffineMap map;
  Combiner combiner;
};

/// The operand of an extremum that is not the running value.
Value getCandidate(const Output &output);

} // namespace mlir::ad

#endif // AD_RULES_LINALGOUTPUTS_H
