// Rewrites reads of an array in terms of what the array is made from.

#ifndef AD_CODEGEN_FUSION_READS_H
#define AD_CODEGEN_FUSION_READS_H

#include "Fusion/NestProgram.h"

namespace mlir::ad::codegen {

/// Splits a loop of `nest` so that `index` is a multiple of `radix` plus a part below `radix`.
/// Returns false if no split is needed or none helps.
bool splitLoopAt(ExprPool &pool, Nest &nest, Expr index, int64_t radix);

/// Replaces the reads by `consumer` of what the map `producer` makes. On failure nothing changes.
LogicalResult inlineMap(NestProgram &program, const Nest &producer, Nest &consumer);

/// True for a map that only rearranges, repeats or fills.
bool isView(NestProgram &program, const Nest &nest);

/// Makes `nest` read through views, reshapes, casts and constants. A view of a tensor that is in
/// `overwritten` stays a copy, so that the tensor can be updated in place.
void foldViews(NestProgram &program, Nest &nest, const DenseSet<Value> &overwritten);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_READS_H
