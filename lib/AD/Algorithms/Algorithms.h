// Each algorithm, for one element of the batch. It takes views of the operands, and gives the results.

#ifndef AD_ALGORITHMS_ALGORITHMS_H
#define AD_ALGORITHMS_ALGORITHMS_H

#include "AD/Algorithms/Procedure.h"
#include "AD/IR/ADOps.h"

namespace mlir::ad {

using Arrays = SmallVector<Array, 3>;

Arrays emitAlgorithm(Procedure &p, CholeskyOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, LuOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, QrOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, EighOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, SvdOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, SolveOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, TriangularSolveOp op, ArrayRef<Array> operands);
Arrays emitAlgorithm(Procedure &p, TridiagonalSolveOp op, ArrayRef<Array> operands);
/// Of one axis.
Arrays emitAlgorithm(Procedure &p, FftOp op, ArrayRef<Array> operands);

/// Overwrites the upper triangle of `a` with R, and returns that many columns of Q.
Array reflectToTriangle(Procedure &p, Array &a, Index columns);

Array createIdentity(Procedure &p, Index rows, Index columns, Type element);

/// The first positions of a stable sort of signed integers.
Array emitMergeSort(Procedure &p, const Array &keys, Index count);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_ALGORITHMS_H
