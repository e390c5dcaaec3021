// The cost model, and the choices that follow from it: which loop is vectorized, and how.

#ifndef AD_CODEGEN_MODEL_SCHEDULE_H
#define AD_CODEGEN_MODEL_SCHEDULE_H

#include "Model/LoopSpace.h"
#include "Model/Target.h"

namespace mlir::ad::codegen {

/// Rough cycles for one vector of `expr`, its operands and memory aside.
double cyclesOf(Expr expr);
double cyclesOf(Operation *op);
double cyclesOf(ArrayRef<Expr> expressions);

struct Schedule {
  /// Outermost first, without loops of size 1.
  SmallVector<unsigned> order;
  std::optional<unsigned> vectorLoop;
  /// The elements of one step of the vector loop, which may be several registers.
  int64_t lanes = 1;
  /// For the whole nest. A schedule that was read from IR has none.
  double cycles = 0;
  /// The elements of one register. The same goes for this.
  int64_t registerLanes = 1;
};

/// With `mayTranspose`, arrays that would be strided are priced as transposed first.
Schedule chooseSchedule(const Nest &nest, const LoopSpace &space, const Target &target,
                        bool mayTranspose = false);
/// False if two lanes of a vector along `loop` might write the same element.
bool canVectorize(const LoopSpace &space, unsigned loop);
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
/// The product with these loops, whose tile is still to be chosen. Null if they cannot serve.
std::optional<ProductSchedule> matchProduct(const Nest &nest, const LoopSpace &space,
                                            unsigned column, std::optional<unsigned> row);
/// Null unless the nest is a matrix product with a loop that can serve as the column.
std::optional<ProductSchedule> chooseProductSchedule(const Nest &nest, const LoopSpace &space,
                                                     const Target &target);

/// A copy that reads along `column` and writes along `row`, in squares of `side` elements.
struct Transposition {
  unsigned row, column;
  int64_t side;
};
/// Null unless the nest is such a copy.
std::optional<Transposition> chooseTransposition(const Nest &nest, const LoopSpace &space,
                                                 const Target &target);

/// How the emitter runs a nest: as the product, or else as the transposition, or else as the loops.
struct StageSchedule {
  std::optional<ProductSchedule> product;
  std::optional<Transposition> transposition;
  Schedule loops;
};

/// For the whole nest, under whichever schedule it will get.
double estimateCycles(const Nest &nest, const LoopSpace &space, const Target &target);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_SCHEDULE_H
