// Keeps small tensors in registers, since a kernel's call and masks would cost more than its work.
//
// The smallest are scalars: their tensor is a `tensor.from_elements`. The others are flat vectors:
// their tensor is an `ad_kernel.store` of all its elements. Either op dies unless a kernel or the
// caller needs the tensor in memory.

#ifndef AD_CODEGEN_FUSION_REGISTERS_H
#define AD_CODEGEN_FUSION_REGISTERS_H

#include "Fusion/NestProgram.h"

namespace mlir::ad::codegen {

/// Tensors of at most this many elements can be scalars.
constexpr int64_t maxScalarizedElements = 9;
/// Those with fewer than this are better off so.
constexpr int64_t minVectorizedElements = 5;

/// Every point of a static shape, in row-major order.
SmallVector<SmallVector<int64_t>> pointsOf(ArrayRef<int64_t> shape);

// These two return the tensor that `nest` makes, or null if they cannot.
Value scalarize(NestProgram &program, OpBuilder &builder, const Nest &nest,
                const DenseSet<Value> &overwritten);
Value vectorize(NestProgram &program, OpBuilder &builder, const Nest &nest,
                const DenseSet<Value> &overwritten);

/// Emits an expression that depends on no loop.
Value emitScalar(NestProgram &program, OpBuilder &builder, Location loc, Expr expr);

/// The vector that holds all of `tensor`, or null.
Value heldVectorOf(Value tensor);
/// The scalars that hold all of `tensor`, or none.
ValueRange heldScalarsOf(Value tensor);
/// The scalar that every element of a tensor in registers is, or null.
Value uniformElementOf(Value tensor);
/// A tensor of `type` that is held by `vector`.
Value holdVector(OpBuilder &builder, Location loc, Type type, Value vector);
/// `count` elements of `tensor` from `offset` on, taken from registers if it is in them.
Value loadVector(OpBuilder &builder, Location loc, Value tensor, const Size &offset, int64_t count);
/// Lane `i` is lane `picks[i]` of `first` and `second` side by side. `second` may be null.
Value shuffleLanes(OpBuilder &builder, Location loc, Value first, Value second,
                   ArrayRef<int64_t> picks);

/// Lets `scf` ops carry the smallest tensors as scalars, before there are nests.
void scalarizeCarries(Operation *function);
/// Lets them carry in registers what their bodies compute there, once the nests are kernels.
void carryInRegisters(Operation *function);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_REGISTERS_H
