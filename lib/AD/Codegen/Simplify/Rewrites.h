// Rewrites of tensor ops that need to see more than one nest would.

#ifndef AD_CODEGEN_SIMPLIFY_REWRITES_H
#define AD_CODEGEN_SIMPLIFY_REWRITES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::ad::codegen {

/// A sum of overlapping slices, which is the adjoint of a stencil, becomes a stencil again.
/// Slices that go to separate parts of zeros need no sum at all.
void gatherSliceSums(Operation *root);

/// Moves products that do not depend on a loop's state out of it, as one product over all steps.
void batchProductsOverSteps(Operation *root);

/// The term of an op on tensors whose body ends in `out + term` and has no other use of `out`.
Value addedTerm(linalg::GenericOp op);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_SIMPLIFY_REWRITES_H
