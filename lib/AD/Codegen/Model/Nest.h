// A loop nest: the form in which every tensor op is fused and then emitted.

#ifndef AD_CODEGEN_MODEL_NEST_H
#define AD_CODEGEN_MODEL_NEST_H

#include "Model/Expr.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::ad::codegen {

using Combiner = arith::AtomicRMWKind;

/// `array[indices] = combiner(array[indices], value)`, once in each iteration.
struct Write {
  Value array;
  SmallVector<Expr, 4> indices;
  Expr value;
  Combiner combiner = Combiner::assign;
  /// What the elements start as. Without it they start as whatever the array holds.
  TypedAttr init = {};
  Bounds bounds = Bounds::Trusted;

  bool accumulates() const { return combiner != Combiner::assign; }
  /// The loops that the position depends on.
  LoopSet loops() const;
};

/// Each iteration does all its reads, then all its writes. Iterations may run in any order.
struct Nest {
  Location loc;
  Shape sizes;
  SmallVector<Write, 1> writes;
  /// The loop that is shared with the other nests of a kernel.
  std::optional<unsigned> swept = {};

  LoopSet allLoops() const { return loopBit(sizes.size()) - 1; }
  double iterations() const { return product(sizes).estimate(); }
  SmallVector<Expr> roots() const;
  SmallVector<Expr> expressions() const { return subexpressions(roots()); }
  SmallVector<Expr> reads() const;
  /// The arrays that are read, and those that are written, once each.
  SmallVector<Value> inputs() const;
  SmallVector<Value> outputs() const;

  void rewrite(ExprPool &pool, function_ref<Expr(Expr)> visit);
  void replace(ExprPool &pool, const DenseMap<Expr, Expr> &replacements);
  /// Moves to loops of `newSizes`, in terms of which old loop `i` is `loops[i]`.
  void reindex(ExprPool &pool, Shape newSizes, ArrayRef<Expr> loops);
  /// Drops loops of size 1, and bounds tests that always pass.
  void normalize(ExprPool &pool, function_ref<Shape(Value)> shapeOf);
};

SmallVector<Expr, 4> identityIndices(ExprPool &pool, unsigned count);
Expr combine(ExprPool &pool, Combiner combiner, Expr a, Expr b);
/// The combiner that applies the op `name`.
std::optional<Combiner> combinerOf(OperationName name);
TypedAttr identityOf(Combiner combiner, Type type);

/// One digit of an index that counts in a mixed radix.
struct Digit {
  unsigned loop;
  int64_t weight;
};
/// The digits of `index`, most significant first, if it takes each value from 0 up exactly once.
std::optional<SmallVector<Digit, 2>> digitsOf(Expr index, ArrayRef<Size> loopSizes);
/// True if `index` is linear in its loops, and no two iterations of them give it the same value.
bool tellsLoopsApart(Expr index, ArrayRef<Size> loopSizes);
/// The loops that some one of `indices` tells apart.
LoopSet distinctLoops(ArrayRef<Expr> indices, ArrayRef<Size> loopSizes);
/// True if no two iterations that differ in a loop that `indices` use reach the same element.
bool isInjective(ArrayRef<Expr> indices, ArrayRef<Size> loopSizes);
/// True if `indices` also reach every element of `shape`.
bool coversOnce(ArrayRef<Expr> indices, ArrayRef<Size> loopSizes, ArrayRef<Size> shape);

/// Iteration `i` of a loop touches only the part of an array whose index in `dim` is one of the
/// `height` from `offset + i * height` on.
struct Rows {
  unsigned dim;
  int64_t height, offset;
  bool operator==(const Rows &) const = default;
};
std::optional<Rows> rowsOf(ArrayRef<Expr> indices, unsigned loop, ArrayRef<Size> loopSizes);

/// Whether the term multiplies two floats, with or without the strong zero.
bool isProduct(Expr term);

/// The two factors of a sum of products of reads at regular positions, in f32 or f64, in which
/// each factor has a loop that the other lacks.
std::optional<std::array<Expr, 2>> matrixFactors(const Nest &nest);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_NEST_H
