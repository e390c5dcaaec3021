// The inner loops of every matrix product and convolution.

#ifndef AD_CODEGEN_EMIT_MICROKERNEL_H
#define AD_CODEGEN_EMIT_MICROKERNEL_H

#include "Emit/Stage.h"

namespace mlir::ad::codegen {

/// `c[row, column] += a[row] * b[column]`, summed over `sums`, for any number of rows and a few
/// vectors of columns. Sizes and strides are run-time arguments, so products share the code.
struct Band {
  struct Sum {
    Size count, strideA, strideB;
  };

  Type element;
  /// The register tile. Its last `maskedVectors` stop at `columns`.
  int64_t tileRows, vectors, maskedVectors;
  Size rows, columns, rowStrideA, rowStrideC;
  /// Outermost first. No count is 0.
  SmallVector<Sum, 3> sums;
  Value a, b, c;
  /// `c` is added to if the i1 `addsToC` holds, and else taken as `init`.
  Value addsToC, init;
  /// An i1 that says whether 0 times anything is 0.
  Value hasStrongZero;
};

void emitBand(Emission &emission, const Band &band);
/// Copies the part of `b` that `band` reads to the task's panel, and makes `band` read it there.
void packPanel(Emission &emission, Band &band);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_MICROKERNEL_H
