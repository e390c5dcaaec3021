// Replaces the ops for which `isAlgorithm` holds by loops of upstream ops.

#ifndef AD_ALGORITHMS_LOWERING_H
#define AD_ALGORITHMS_LOWERING_H



namespace mlir::ad {

/// The loop over the batch is an `scf.forall` if it `isParallel`, and else a nest of `scf.for`.
void lowerAlgorithm(Operation *op, bool isParallel);

/// Lowers each such op under `root`.
void lowerAlgorithms(Operation *root, bool isParallel);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_LOWERING_H
