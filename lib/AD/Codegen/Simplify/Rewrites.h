// Rewrites of tensor ops that need to see more than one nest would.

#ifndef AD_CODEGEN_SIMPLIFY_REWRITES_H
#define AD_CODEGEN_SIMPLIFY_REWRITES_H

#include "mlir/Dialect/Linalg/IR/Linalg.h"

namespace mlir::ad::codegen {

/// Replaces each load of a global of `ml_program` by its initial value, and refuses a store.
LogicalResult inlineGlobals(ModuleOp module);

/// Makes two real values of each complex one. An array that other code sees becomes a real one
/// with a last dimension of 2, which has the same memory.
LogicalResult splitComplex(ModuleOp module);

/// If `op` only adds large matrix products to its results, gives each product an op of its own.
void separateProducts(linalg::GenericOp op);

/// A sum of overlapping slices, which is the adjoint of a stencil, becomes a stencil again.
/// Slices that go to separate parts of zeros need no sum at all.
void gatherSliceSums(Operation *root);

/// Moves products that do not depend on a loop's state out of it, as one product over all steps.
void batchProductsOverSteps(Operation *root);

/// Splits each long loop that a transpose made into blocks of steps, which sum cotangents apart.
void sumStepsInBlocks(Operation *root);

/// Sums in doubles the long reductions and scatters that will run as plain loops.
void widenPlainSums(Operation *root, bool hasKernels);

/// The term of an op on tensors whose body ends in `out + term` and has no other use of `out`.
Value addedTerm(linalg::GenericOp op);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_SIMPLIFY_REWRITES_H
