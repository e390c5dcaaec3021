// A function while its tensor ops are nests, and the steps that turn those into kernels.

#ifndef AD_CODEGEN_FUSION_NESTPROGRAM_H
#define AD_CODEGEN_FUSION_NESTPROGRAM_H

#include "Fusion/Ranges.h"
#include "Fusion/Shapes.h"
#include "Model/Schedule.h"

namespace mlir::ad::codegen {

/// In the IR, a nest is an empty placeholder op for each tensor that it makes. The placeholders
/// fix its position, and their uses are all uses by ops that are not nests.
class NestProgram {
public:
  NestProgram(MLIRContext *context, const Target &target) : pool(context), target(target) {}
  ~NestProgram() { retired.dropAllDefinedValueUses(); }

  Value addArray(OpBuilder &builder, Location loc, Type type, Shape shape);
  Value addArrayOf(OpBuilder &builder, Location loc, Type element, const Shape &shape);
  /// Makes `nest` the producer of the arrays that it writes.
  Nest &define(Nest nest);
  /// The same, for a nest that is already part of the program.
  void redefine(Nest &nest);
  /// Defines a new array as the value of `expr` at each point of `loops`, which index it in that
  /// order. Returns the read of it that `nest` can use for `expr`.
  Expr materialize(OpBuilder &builder, const Nest &nest, Expr expr, ArrayRef<unsigned> loops);

  Nest *producerOf(Value array) const { return producers.lookup(array); }
  Nest *nestAt(Operation *op) const;
  Operation *positionOf(const Nest &nest) const { return nest.writes[0].array.getDefiningOp(); }
  SmallVector<Nest *> nestsIn(Block &block) const;

  /// The tensor that `array` starts as, and that is best updated in place. Without one, the nest
  /// gives every element a value.
  Value destinationOf(Value array) const { return destinations.lookup(array); }
  void setDestination(Value array, Value destination) { destinations[array] = destination; }
  /// True if `nest` only computes each element of one new array.
  bool isMap(const Nest &nest) const;
  /// The tensors that the step at `op` would like to overwrite.
  SmallVector<Value> updatedBy(Operation *op) const;
  /// The tensors and the scalars that a nest needs, sizes included.
  SmallVector<Value> valuesUsedBy(const Nest &nest);
  /// For each tensor, the nests of `block` that read or update it.
  DenseMap<Value, SmallVector<Nest *, 2>> usersIn(Block &block) const;

  void normalize(Nest &nest);
  LoopSpace spaceOf(const Nest &nest);
  double bytesOf(Value array);
  /// True if `nest` stays within its arrays whichever checks have run, so that it may move.
  bool isSpeculatable(const Nest &nest);

  /// Records what integers `nest` stores, and drops the clamps and tests that such records decide.
  void narrowIntegers(Nest &nest);

  /// Takes `op` out of the IR. Its memory stays, since expressions are keyed on addresses.
  void retire(Operation *op);
  void eraseDeadCode(Block &block);

  ExprPool pool;
  Shapes shapes;
  const Target &target;

private:
  std::deque<Nest> nests;
  DenseMap<Value, Nest *> producers;
  DenseMap<Value, Value> destinations;
  /// The least and the greatest element of some arrays of integers.
  DenseMap<Value, Range> ranges;
  Block retired;
};

/// The innermost loop of the function that repeats `block`, or null.
Operation *loopAround(Block &block);

/// True if an op other than a nest or a `tensor.dim` uses `array`.
bool escapes(Value array);

/// Nests that run tile by tile over a loop that they share.
struct Kernel {
  SmallVector<Nest *, 1> stages;
  /// As in `ad_kernel.launch`. A tile of 0 means that there is no shared loop.
  int64_t tile = 0, granule = 0;
  bool ownsRows = false;
};

// The steps, in order. From `inlineProducers` on they run on one block, inner blocks first.

/// Replaces each tensor op that a nest can express, in `block` and in the `scf` ops in it.
void importNests(NestProgram &program, Block &block);
/// Computes cheap arrays, and those with one reader, where they are read.
void inlineProducers(NestProgram &program, Block &block);
/// Moves work out of the loop whose body is `block`, and parts of nests too.
void hoistFromLoop(NestProgram &program, Block &block);
/// Turns a sum with a scatter or a reduction into one that accumulates onto the other terms.
void accumulateInPlace(NestProgram &program, Block &block);
/// Shrinks each product to the part of it that is read.
void trimProducts(NestProgram &program, Block &block);
/// Splits loops where a neighbour's are split, so that reshapes do not keep nests apart.
void alignLoops(NestProgram &program, Block &block);
/// Joins nests that have the same loops.
void mergeNests(NestProgram &program, Block &block);
/// Leaves to a scatter only what cannot run in vectors, and makes masked sums of a tiny one.
void simplifyScatters(NestProgram &program, Block &block);
/// Orders the dimensions of each intermediate array as the nests around it step through it.
void orientArrays(NestProgram &program, Block &block);
/// Transposes the operands that vector code could not reach in order.
void chooseLayouts(NestProgram &program, Block &block);
/// Groups nests that can work through the same rows together.
SmallVector<Kernel> formSweeps(NestProgram &program, Block &block);
/// Picks the tile of `kernel`, and for a lone nest the loop that threads share.
void chooseTiles(NestProgram &program, Kernel &kernel);
/// Replaces the placeholders by `ad_kernel.launch` ops.
void exportKernels(NestProgram &program, Block &block, ArrayRef<Kernel> kernels);

/// True if tasks can share `loop`: each array gets rows from one task alone, or is a small sum.
bool canSweep(NestProgram &program, const Nest &nest, unsigned loop);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_NESTPROGRAM_H
