// Work that a long loop does every so many steps.

#ifndef AD_CODEGEN_EMIT_PERIOD_H
#define AD_CODEGEN_EMIT_PERIOD_H

#include "Emit/Stage.h"

namespace mlir::ad::codegen {

/// The steps in which a loop does about `work`, as a power of 2, so that a test needs no division.
class Period {
public:
  Period(Code &code, const Size &work, const Size &workPerStep);

  /// Whether the step of this number, counted from 0, is the last of a period.
  Value endsAt(const Size &step) const;

  Size steps;

private:
  Code &code;
};

/// The micro-kernel runs about this many iterations in the time of one of a plain loop.
constexpr int64_t productSpeed = 64;

/// In step `step` of at most `mostSteps`, lets the host cancel the call now and then. A loop that
/// is known to be short gets no code. `iterations` are those of one step.
void pollInLoop(Emission &emission, const Size &step, const Size &mostSteps, const Size &iterations,
                bool isProduct = false);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_PERIOD_H
