// The forms that a complex value has while `splitComplex` rewrites its uses.

#ifndef AD_CODEGEN_SIMPLIFY_COMPLEXPARTS_H
#define AD_CODEGEN_SIMPLIFY_COMPLEXPARTS_H

#include "mlir/IR/Builders.h"

namespace mlir::ad::codegen {

/// The real and the imaginary part of a scalar or a tensor.
using Parts = std::array<Value, 2>;

/// True for complex numbers of floats, and for tensors of them.
bool isSplittable(Type type);
Type getPartType(Type complex);
/// The real tensor that has the memory of a complex one: it has a last dimension of 2.
RankedTensorType getPairsType(Type complex);

/// A stand-in of the type `complex`, for the uses that have not been rewritten yet.
Value standIn(ImplicitLocOpBuilder &builder, Type complex, Parts parts);
Value standInForPairs(ImplicitLocOpBuilder &builder, Type complex, Value pairs);
bool isStandIn(Operation *op);
/// Gives the stand-ins that still have uses a true complex value, and erases the others.
void resolveStandIns(Operation *root);

Parts getParts(Value complex);
/// The tensor of pairs that `complex` came from, or null.
Value findPairs(Value complex);
/// Interleaves the parts, unless `complex` came from a tensor of pairs.
Value getPairs(ImplicitLocOpBuilder &builder, Value complex);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_SIMPLIFY_COMPLEXPARTS_H
