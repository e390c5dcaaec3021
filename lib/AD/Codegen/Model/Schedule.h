// The cost model, and the choices that follow from it: which loop is vectorized, and how.

#ifndef AD_CODEGEN_MODEL_SCHEDULE_H
#define AD_CODEGEN_MODEL_SCHEDULE_H

#include "Model/LoopSpace.h"
#include "Target.h"

namespace mlir::ad::codegen {

/// Rough cycles for one vector of `expr`, its operands and memory aside.
double cyclesOf(Expr expr);
double cyclesOf(ArrayRef<Expr> expressions);

struct Schedule {
  /// Outermost first, without loops of size 1.
  SmallVector<unsigned> order;
  std::optional<unsigned> vectorLoop;
  /// The elements of one step of the vector loop, which may be several registers.
  int64_t lanes = 1;
  /// For the whole nest.
  double cycles = 0;
};

/// With `mayTranspose`, arrays that would be strided are priced as transposed first.
Schedule chooseSchedule(const Nest &nest, const LoopSpace &space, const Target &target,
                        bool mayTranspose = false);
/// True if a transposed copy of the array is cheaper than stepping through it along `loop`.
bool paysToTranspose(const LoopSpace &space, const Access &access, unsigned loop);

/// The accumulators of a matrix product's inner loop.
struct RegisterTile {
  int64_t rows, vectors;
  /// For one step of the sum over a whole matrix.
  double cycles;
};
RegisterTile chooseRegisterTile(double rows, double columns, Type element, const Target &target);

/// A matrix product as `c[row, column] += a[row] * b[column]`, where `b` and `c` are contiguous.
struct ProductSchedule {
  const Access *a, *b, *c;
  unsigned column;
  std::optional<unsigned> row;
  RegisterTile tile;
  double cycles;
};
/// Null unless the nest is a matrix product with a loop that can serve as the column.
std::optional<ProductSchedule> chooseProductSchedule(const Nest &nest, const LoopSpace &space,
                                                     const Target &target);

/// For the whole nest, under whichever schedule it will get.
double estimateCycles(const Nest &nest, const LoopSpace &space, const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_SCHEDULE_H
