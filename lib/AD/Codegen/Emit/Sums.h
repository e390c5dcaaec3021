// Keeps the rounding error of a sum from growing with its length.
//
// A total takes a block of terms as a running sum. It is then folded into a second number, the high
// part, and keeps only what that addition rounded away. This is Kahan's summation, on blocks.

#ifndef AD_CODEGEN_EMIT_SUMS_H
#define AD_CODEGEN_EMIT_SUMS_H

#include "Emit/Stage.h"

namespace mlir::ad::codegen {

/// The elements in memory that the steps of a loop keep adding to.
struct MemorySum {
  struct Extent {
    Size size, stride;
    /// A bound on `size` that is known when the task starts.
    Size most;
  };

  Type element;
  /// Emits the address of the first element. A sum that turns out short never asks.
  std::function<Value()> start;
  SmallVector<Extent, 2> extents;
  /// The most terms that one step adds to one element.
  Size termsPerStep = 1;
  /// For a scatter, the number of positions that a term may go to.
  Size positions = 1;
};

/// One of the values that a loop carries.
struct RegisterSum {
  size_t position;
  Size termsPerStep;
};

/// A loop from 0 to `end`, and the float sums that it adds to.
struct SummingLoop {
  Size end;
  int64_t stride = 1;
  /// A bound that is known when the task starts.
  Size mostSteps;
  SmallVector<MemorySum, 1> inMemory = {};
  SmallVector<RegisterSum, 1> inRegisters = {};

  /// As `Code::loop`. Sums that are known to be short cost no code.
  Code::Values emit(Emission &emission, ValueRange totals,
                    function_ref<Code::Values(Size, ValueRange)> body);
  void emit(Emission &emission, function_ref<void(Size)> body);
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_SUMS_H
