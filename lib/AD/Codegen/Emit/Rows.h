// Moves a row for each lane to or from an array in which the lanes are interleaved. Whole vectors
// and shuffles do that several times as fast as gathers and scatters.

#ifndef AD_CODEGEN_EMIT_ROWS_H
#define AD_CODEGEN_EMIT_ROWS_H

#include "Emit/Lanes.h"
#include "Model/Target.h"

namespace mlir::ad::codegen {

/// Memory in the function's frame, which LLVM can turn into registers.
Value allocateVectors(Lanes &lanes, Type element, int64_t count);

struct RowMover {
  /// `length` vectors that lie one after the other.
  Code::Values load(Value pointer);
  void store(ValueRange vectors, Value pointer);

  /// From rows that lie one after the other to a vector for each element of a row, and back.
  Code::Values interleave(Code::Values vectors);
  Code::Values separate(Code::Values vectors);

  /// For rows at any `offsets` of `array`. Of lanes that store to one place, the first is kept.
  void moveApart(Library &library, const Target &target, Value array, Value offsets,
                 Value interleaved, bool loads);

  Lanes &lanes;
  Type element;
  int64_t length;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_ROWS_H
