// The values of one iteration of a nest, as scalars or as vectors.

#ifndef AD_CODEGEN_EMIT_ITERATION_H
#define AD_CODEGEN_EMIT_ITERATION_H

#include "Emit/Interior.h"
#include "Emit/Stage.h"

namespace mlir::ad::codegen {

/// What is known at one depth of a nest's loops. An inner loop works on a copy.
class Iteration {
public:
  Iteration(StageEmitter &stage, const Schedule &schedule);

  /// Enters `loop`. For the vector loop, `mask` has the lanes that are in it.
  void advance(unsigned loop, const Size &counter, Value mask);
  /// Whether all lanes of this step lie in `box`.
  Value isWithin(const Interior &box);
  /// Its operands have been computed.
  void compute(Expr expr);
  /// Checks the indices of `access` that are known by now.
  void checkBounds(const Access &access, Location loc);
  Value valueOf(Expr expr) const { return values.at(expr); }
  /// Where `access` is so far, its irregular terms aside.
  Value pointerOf(const Access &access) const { return pointers.at(&access); }
  bool isVector(const Access &access) const { return access.loops() & vectorLoops; }

  Value load(const Access &access, Type element, Bounds bounds = Bounds::Trusted);
  void store(const Access &access, Value value);
  /// `total` combined with the value of `write`.
  Value accumulate(const Write &write, Value total, bool acrossLanes);

  /// Fetches the part of each of the stage's `streams` that goes with this step.
  void prefetch();

  Lanes lanes;
  /// A box that this step is known to lie in.
  const Interior *interior = nullptr;

private:
  Value computeApply(Expr expr);
  Value computeLinear(Expr expr);
  Value scalarAddress(const Access &access, Type element);
  Value laneOffsets(const Access &access);
  Value isInside(Expr index, const Size &limit);
  /// The scalar part of `index`, if the rest is the lane's number.
  std::optional<Size> firstLaneOf(Expr index);
  bool runsBackward(const Access &access) const;
  void storeAlternating(const Access &access, Value value, Value pointer);

  StageEmitter &stage;
  Code &code;
  std::optional<unsigned> vectorLoop;
  LoopSet vectorLoops;
  Value mask;
  Shape counters;
  /// How many iterations of the loops so far come before this one.
  Size progress = 0;
  DenseMap<Expr, Value> values;
  DenseMap<const Access *, Value> pointers;
  SmallVector<std::pair<Expr, Size>> checked;
  /// Values that wait to be stored with those of the elements between them.
  DenseMap<const Access *, Value> unpaired;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_ITERATION_H
