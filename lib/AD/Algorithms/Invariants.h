// Factorizes a matrix once if every step of a loop shares it.

#ifndef AD_ALGORITHMS_INVARIANTS_H
#define AD_ALGORITHMS_INVARIANTS_H



namespace mlir::ad {

/// Moves each factorization under `root` out of the loops that it does not depend on, together
/// with the ops that build its matrix.
void hoistFactorizations(Operation *root);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_INVARIANTS_H
