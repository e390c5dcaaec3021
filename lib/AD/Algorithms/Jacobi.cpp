// Eigenvalues and singular values by Jacobi's method. Unlike the QR algorithm it does the same steps
// for every matrix, and only their number varies.

#include "AD/Algorithms/Algorithms.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ad;

/// Convergence is quadratic: ten sweeps are typical of a matrix of 100 rows.
constexpr int kMaxSweeps = 60;

namespace {

/// The rotation of two columns that makes [[first, coupling], [conj(coupling), second]] diagonal.
struct Rotation {
  static Rotation find(Scalar first, Scalar second, const Number &coupling, Scalar isNeeded) {
    Scalar half = 0.5 * (second - first), square = getSquaredModulus(coupling);
    Scalar radius = sqrt(half * half + square), zero = half.like(0);
    Scalar divisor = half + radius.apply<math::CopySignOp>(half);
    Scalar ratio = where(isNeeded, 1 / avoidZero(divisor).real, zero);
    Number tangent = coupling * ratio;
    Scalar cosine = 1 / sqrt(getSquaredModulus(tangent) + 1);
    return {cosine, tangent * cosine, square * ratio};
  }

  void apply(Procedure &p, Array &a, Index first, Index second) const {
    p.loop(a.getRows(), [&](Index i) {
      Number x = a(i, first), y = a(i, second), keptX = x * cosine, keptY = y * cosine;
      a.set(i, first, keptX - y * conj(sine));
      a.set(i, second, keptY + x * sine);
    });
  }

  Scalar cosine;
  Number sine;
  /// What the first diagonal element loses to the second.
  Scalar shift;
};

} // namespace

/// Brings the largest element near 1, so that squares stay in range, and returns the divisor. A
/// matrix that is not finite becomes 0.
static Scalar normalize(Procedure &p, Array &a, Scalar isFinite) {
  Scalar zero = p.constant(a.getRealType(), 0);
  a.fill([&](Index i, Index j) { return where(isFinite, a(i, j), Number(zero)); });
  Variable largest(p, zero);
  p.loop(a.getRows(), a.getColumns(), [&](Index i, Index j) {
    Number element = a(i, j);
    largest.set(max(*largest, abs(element.real)));
    if (element.imaginary)
      largest.set(max(*largest, abs(*element.imaginary)));
  });
  Scalar scale = roundDownToPowerOfTwo(*largest), inverse = 1 / scale;
  a.fill([&](Index i, Index j) { return a(i, j) * inverse; });
  return scale;
}

static void forEachPair(Procedure &p, Index n, function_ref<void(Index, Index)> body) {
  p.loop(n, [&](Index i) { p.loop(i + 1, n, [&](Index j) { body(i, j); }); });
}

/// Runs sweeps while `first`, and then what a sweep returns, is true.
static void repeatSweeps(Procedure &p, Scalar first, Type real, function_ref<Scalar()> sweep) {
  Variable left(p, p.constant(real, kMaxSweeps));
  p.repeat(first, [&] {
    Scalar needsMore = sweep();
    left.set(*left - 1);
    return needsMore & (*left > (*left).like(0));
  });
}

/// Sorts the values, and with them the columns of each of `vectors`.
static void sortColumns(Procedure &p, Array &values, bool rises, ArrayRef<Array *> vectors) {
  forEachPair(p, values.getRows(), [&](Index i, Index j) {
    Scalar first = values.get(i), second = values.get(j);
    Scalar swaps = rises ? first > second : first < second;
    values.swapRowsIf(swaps, i, j);
    for (Array *columns : vectors)
      columns->swapColumnsIf(swaps, i, j);
  });
}

Arrays ad::emitAlgorithm(Procedure &p, EighOp, ArrayRef<Array> operands) {
  const Array &given = operands[0];
  Index n = given.getRows();
  Array a(p, {n, n}, given.getElement());
  p.loop(n, [&](Index i) { a.set(i, i, given(i, i).real); });
  forEachPair(p, n, [&](Index i, Index j) {
    Number element = given(j, i);
    a.set(j, i, element);
    a.set(i, j, conj(element));
  });
  Scalar isFinite = a.isAllFinite(), scale = normalize(p, a, isFinite);
  Scalar epsilon = getEpsilon(scale), floor = epsilon * epsilon;
  // Relative to the diagonal, which keeps small eigenvalues accurate.
  auto isCoupled = [&](Index i, Index j) {
    Scalar first = abs(a(i, i).real), second = abs(a(j, j).real);
    Scalar bound = max(epsilon * where(first < second, first, second), floor);
    return getMagnitude(a(i, j)) > bound;
  };
  auto isAnyCoupled = [&] {
    Variable any(p, p.truth(false));
    forEachPair(p, n, [&](Index i, Index j) { any.set(*any | isCoupled(i, j)); });
    return *any;
  };
  Array vectors = createIdentity(p, n, n, a.getElement());
  repeatSweeps(p, isAnyCoupled(), a.getRealType(), [&] {
    forEachPair(p, n, [&](Index i, Index j) {
      Scalar first = a(i, i).real, second = a(j, j).real, isNeeded = isCoupled(i, j);
      Rotation rotation = Rotation::find(first, second, a(i, j), isNeeded);
      rotation.apply(p, a, i, j);
      rotation.apply(p, vectors, i, j);
      for (Index row : {i, j})
        p.loop(n, [&](Index k) { a.set(row, k, conj(a(k, row))); });
      a.set(i, i, first - rotation.shift);
      a.set(j, j, second + rotation.shift);
      a.set(i, j, first.like(0));
      a.set(j, i, first.like(0));
    });
    return isAnyCoupled();
  });
  Array values(p, n, a.getRealType());
  values.fill([&](Index i, Index) { return a(i, i).real * scale; });
  sortColumns(p, values, /*rises=*/true, &vectors);
  values.require(isFinite);
  vectors.require(isFinite);
  return {values, vectors};
}

// Rotations make the columns of A V orthogonal. Their QR factorization then gives a whole
// orthonormal U, even where columns are 0.
Arrays ad::emitAlgorithm(Procedure &p, SvdOp op, ArrayRef<Array> operands) {
  Array a = operands[0].copy();
  Index m = a.getRows(), n = a.getColumns(), rank = m.min(n), top = p.index(0);
  Type real = a.getRealType();
  Scalar isFinite = a.isAllFinite(), scale = normalize(p, a, isFinite), epsilon = getEpsilon(scale);
  Scalar rows(p.builder, p.builder.createOrFold<arith::SIToFPOp>(
                             real, p.toInteger(m, p.builder.getI64Type()).getValue()));
  Scalar unit = epsilon * epsilon, tolerance = unit * rows, floor = unit * unit;
  auto getSquaredLength = [&](Index j) {
    return sumTerms(p, real, top, m, [&](Index i) { return getSquaredModulus(a(i, j)); }).real;
  };
  Array v = createIdentity(p, n, n, a.getElement());
  repeatSweeps(p, p.truth(true), real, [&] {
    Variable rotated(p, p.truth(false));
    forEachPair(p, n, [&](Index j, Index k) {
      Scalar first = getSquaredLength(j), second = getSquaredLength(k);
      Number coupling = sumTerms(p, a.getElement(), top, m, [&](Index i) {
        Number element = a(i, k);
        return conj(a(i, j)) * element;
      });
      Scalar bound = tolerance * first * second, isNeeded = getSquaredModulus(coupling) > bound;
      isNeeded = isNeeded & (where(first < second, first, second) > floor);
      rotated.set(*rotated | isNeeded);
      Rotation rotation = Rotation::find(first, second, coupling, isNeeded);
      rotation.apply(p, a, j, k);
      rotation.apply(p, v, j, k);
    });
    return *rotated;
  });
  Array lengths(p, n, real), values(p, rank, real);
  lengths.fill([&](Index j, Index) { return sqrt(getSquaredLength(j)); });
  sortColumns(p, lengths, /*rises=*/false, {&a, &v});
  values.fill([&](Index j, Index) { return lengths.get(j) * scale; });
  Array u = reflectToTriangle(p, a, op.getFull() ? m : rank);
  p.loop(rank, [&](Index j) {
    Scalar isNegative = a(j, j).real < scale.like(0);
    p.loop(m, [&](Index i) {
      Number element = u(i, j);
      u.set(i, j, where(isNegative, -element, element));
    });
  });
  Array vh(p, {op.getFull() ? n : rank, n}, a.getElement());
  vh.fill([&](Index i, Index j) { return conj(v(j, i)); });
  for (Array *result : {&u, &values, &vh})
    result->require(isFinite);
  return {u, values, vh};
}
