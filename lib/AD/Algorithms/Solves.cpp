// Triangular, general and tridiagonal systems.

#include "AD/Algorithms/Algorithms.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

namespace {

/// One triangle of a matrix, which is perhaps transposed.
struct Triangle {
  /// Overwrites `x` with the solution.
  void solve(Procedure &p, Array &x) const {
    Index n = x.getRows();
    auto solveRow = [&](Index i) {
      Index from = isLower() ? p.index(0) : i + 1, to = isLower() ? i : n;
      p.loop(x.getColumns(), [&](Index c) {
        Number rest = subtractTerms(p, x(i, c), from, to, [&](Index j) {
          Number known = x(j, c);
          return (isTransposed ? matrix(j, i) : matrix(i, j)) * known;
        });
        x.set(i, c, hasUnitDiagonal ? rest : rest / avoidZero(matrix(i, i)));
      });
    };
    isLower() ? p.loop(n, solveRow) : p.loopBackward(n, solveRow);
  }

  Scalar isRegular(Procedure &p) const {
    Index n = matrix.getRows();
    Variable holds(p, p.truth(true));
    auto require = [&](Scalar condition) { holds.set(*holds & condition); };
    p.loop(n, [&](Index i) {
      p.loop(i, [&](Index j) { require(isFinite(isUpper ? matrix(j, i) : matrix(i, j))); });
      if (hasUnitDiagonal)
        return;
      require(isFinite(matrix(i, i)));
      require(!isZero(matrix(i, i)));
    });
    return *holds;
  }

  bool isLower() const { return isUpper == isTransposed; }

  const Array &matrix;
  bool isUpper, hasUnitDiagonal, isTransposed;
};

} // namespace

/// Gives the solution its value for a matrix that is not regular.
static void requireRegular(Procedure &p, Array &x, const Array &rhs, Scalar isRegular,
                           bool hasStrongZero) {
  if (!hasStrongZero)
    return x.require(isRegular);
  Scalar zero = p.constant(x.getRealType(), 0);
  p.loop(x.getColumns(), [&](Index c) {
    Variable other(p, zero);
    p.loop(x.getRows(), [&](Index i) {
      Scalar nan = zero.like(NAN);
      other.set(where(isZero(rhs(i, c)), *other, nan));
    });
    Number filler = isa<ComplexType>(x.getElement()) ? Number(*other, *other) : *other;
    p.loop(x.getRows(), [&](Index i) { x.set(i, c, where(isRegular, x(i, c), filler)); });
  });
}

Arrays ad::emitAlgorithm(Procedure &p, TriangularSolveOp op, ArrayRef<Array> operands) {
  Array matrix = operands[0].copy(), x = operands[1].copy();
  Triangle triangle{matrix, op.getUpper(), op.getUnitDiagonal(), op.getTransposed()};
  triangle.solve(p, x);
  requireRegular(p, x, operands[1], triangle.isRegular(p), op.getStrongZero());
  return {x};
}

/// Row i of the result is row `rows[i]` of `x`, or the other way round if it `inverts`.
static Array permuteRows(Procedure &p, const Array &x, const Array &rows, bool inverts) {
  Array permuted = x.copy();
  p.loop(x.getRows(), x.getRows(), [&](Index to, Index from) {
    Value found = rows.get(inverts ? from : to).getValue();
    Scalar matches(p.builder, arith::CmpIOp::create(
                                  p.builder, arith::CmpIPredicate::eq, found,
                                  p.toInteger(inverts ? to : from, found.getType()).getValue()));
    p.loop(x.getColumns(), [&](Index c) {
      Number moved = x(from, c);
      permuted.set(to, c, where(matches, moved, permuted(to, c)));
    });
  });
  return permuted;
}

Arrays ad::emitAlgorithm(Procedure &p, SolveOp op, ArrayRef<Array> operands) {
  Array rhs = operands[1].copy(), factors = operands[2].copy(), rows = operands[3].copy();
  bool isTransposed = op.getTransposed();
  Triangle l{factors, false, true, isTransposed}, u{factors, true, false, isTransposed};
  Array x = isTransposed ? rhs.copy() : permuteRows(p, rhs, rows, false);
  (isTransposed ? u : l).solve(p, x);
  (isTransposed ? l : u).solve(p, x);
  if (isTransposed)
    x = permuteRows(p, x, rows, true);
  // What is not finite in the matrix reaches all of its factors.
  requireRegular(p, x, rhs, u.isRegular(p), op.getStrongZero());
  return {x};
}

// Each step takes the row with the larger first element as its pivot row. That row then has up to
// three elements, so U gets a second upper diagonal.
Arrays ad::emitAlgorithm(Procedure &p, TridiagonalSolveOp op, ArrayRef<Array> operands) {
  const Array &below = operands[0];
  Array diagonal = operands[1].copy(), above = operands[2].copy(), x = operands[3].copy();
  Index n = x.getRows(), last = n - 1;
  Number zero = p.constant(x.getRealType(), 0);
  Array further(p, n, x.getElement());
  further.fill([&](Index, Index) { return zero; });
  p.loop(last.max(0), n, [&](Index i) { above.set(i, zero); });
  Variable isRegular(p, diagonal.isAllFinite());
  isRegular.set(*isRegular & above.isAllFinite());
  p.loop(last, [&](Index i) {
    Index next = i + 1;
    std::array own{diagonal(i), above(i), zero}, other{below(next), diagonal(next), above(next)};
    isRegular.set(*isRegular & isFinite(other[0]));
    Scalar magnitude = getMagnitude(own[0]), swaps = getMagnitude(other[0]) > magnitude;
    for (auto [top, bottom] : llvm::zip_equal(own, other))
      std::tie(top, bottom) = std::pair{where(swaps, bottom, top), where(swaps, top, bottom)};
    Number factor = other[0] / avoidZero(own[0]);
    diagonal.set(i, own[0]);
    above.set(i, own[1]);
    further.set(i, own[2]);
    diagonal.set(next, other[1] - factor * own[1]);
    above.set(next, other[2] - factor * own[2]);
    x.swapRowsIf(swaps, i, next);
    p.loop(x.getColumns(), [&](Index c) {
      Number term = factor * x(i, c);
      x.set(next, c, x(next, c) - term);
    });
  });
  p.loopBackward(n, [&](Index i) {
    isRegular.set(*isRegular & !isZero(diagonal(i)));
    // Past the end the coefficients are 0.
    Index next = (i + 1).min(last), afterNext = (i + 2).min(last);
    Number near = above(i), far = further(i), divisor = avoidZero(diagonal(i));
    p.loop(x.getColumns(), [&](Index c) {
      Number first = near * x(next, c), second = far * x(afterNext, c);
      x.set(i, c, (x(i, c) - first - second) / divisor);
    });
  });
  requireRegular(p, x, operands[3], *isRegular, op.getStrongZero());
  return {x};
}
