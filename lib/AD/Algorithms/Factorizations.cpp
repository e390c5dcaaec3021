// Cholesky, LU and QR. They follow LAPACK's conventions, so a size does not change the factors.

#include "AD/Algorithms/Algorithms.h"

#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using namespace mlir::ad;

using Predicate = arith::CmpIPredicate;

Array ad::createIdentity(Procedure &p, Index rows, Index columns, Type element) {
  Array identity(p, {rows, columns}, element);
  Scalar one = p.constant(identity.getRealType(), 1), zero = one.like(0);
  identity.fill([&](Index i, Index j) { return where(p.compare(Predicate::eq, i, j), one, zero); });
  return identity;
}

Arrays ad::emitAlgorithm(Procedure &p, CholeskyOp, ArrayRef<Array> operands) {
  const Array &a = operands[0];
  Index n = a.getRows(), first = p.index(0);
  Array l = createIdentity(p, n, n, a.getElement());
  Variable isDefinite(p, p.truth(true));
  p.loop(n, [&](Index j) {
    Scalar square =
        subtractTerms(p, a(j, j).real, first, j, [&](Index k) { return getSquaredModulus(l(j, k)); })
            .real;
    // An element that is not finite ends up here.
    Scalar isUsable = isFinite(square);
    isUsable = isUsable & (square > square.like(0));
    isDefinite.set(*isDefinite & isUsable);
    Scalar root = sqrt(where(isUsable, square, square.like(1))), inverse = 1 / root;
    l.set(j, j, root);
    p.loop(j + 1, n, [&](Index i) {
      Number rest = subtractTerms(p, a(i, j), first, j, [&](Index k) {
        Number own = l(i, k);
        return own * conj(l(j, k));
      });
      l.set(i, j, rest * inverse);
    });
  });
  l.require(*isDefinite);
  return {l};
}

Arrays ad::emitAlgorithm(Procedure &p, LuOp, ArrayRef<Array> operands) {
  Array a = operands[0].copy();
  Index m = a.getRows(), n = a.getColumns(), steps = m.min(n);
  Type word = p.builder.getI32Type();
  Array pivots(p, steps, word), rows(p, m, word);
  rows.fill([&](Index i, Index) { return p.toInteger(i, word); });
  Scalar isFinite = a.isAllFinite();
  p.loop(steps, [&](Index k) {
    Variable largest(p, getMagnitude(a(k, k))), pivot(p, p.toInteger(k, word));
    p.loop(k + 1, m, [&](Index i) {
      Scalar magnitude = getMagnitude(a(i, k)), isLarger = magnitude > *largest;
      largest.set(where(isLarger, magnitude, *largest));
      pivot.set(where(isLarger, p.toInteger(i, word), *pivot));
    });
    pivots.set(k, *pivot);
    p.loop(k + 1, m, [&](Index i) {
      Scalar isPivot(p.builder, arith::CmpIOp::create(p.builder, Predicate::eq, (*pivot).getValue(),
                                                      p.toInteger(i, word).getValue()));
      a.swapRowsIf(isPivot, k, i);
      rows.swapRowsIf(isPivot, k, i);
    });
    Number divisor = avoidZero(a(k, k));
    p.loop(k + 1, m, [&](Index i) {
      Number factor = a(i, k) / divisor;
      a.set(i, k, factor);
      p.loop(k + 1, n, [&](Index j) {
        Number term = factor * a(k, j);
        a.set(i, j, a(i, j) - term);
      });
    });
  });
  a.require(isFinite);
  return {a, pivots, rows};
}

/// Applies I - tau v vᴴ to the columns of `target` from `first` on. Column `k` of `a` holds v
/// below its diagonal, and v is 1 on it.
static void reflect(Procedure &p, Array &target, Index first, const Array &a, Index k,
                    const Number &tau) {
  Index m = a.getRows();
  p.loop(first, target.getColumns(), [&](Index j) {
    Number dot = sumTerms(p, a.getElement(), k + 1, m, [&](Index i) {
      Number element = target(i, j);
      return conj(a(i, k)) * element;
    });
    Number top = target(k, j), share = tau * (dot + top);
    target.set(k, j, top - share);
    p.loop(k + 1, m, [&](Index i) {
      Number term = a(i, k) * share;
      target.set(i, j, target(i, j) - term);
    });
  });
}

Array ad::reflectToTriangle(Procedure &p, Array &a, Index columns) {
  Index m = a.getRows(), steps = m.min(a.getColumns());
  Array taus(p, steps, a.getElement());
  p.loop(steps, [&](Index k) {
    Number top = a(k, k);
    Variable others(p, abs(top.getImaginary()));
    p.loop(k + 1, m, [&](Index i) { others.set(max(*others, getMagnitude(a(i, k)))); });
    Scalar isDone = isZero(*others), scale = roundDownToPowerOfTwo(max(*others, abs(top.real)));
    Scalar inverse = 1 / scale;
    Scalar length = sqrt(sumTerms(p, a.getRealType(), k, m, [&](Index i) {
                           return getSquaredModulus(a(i, k) * inverse);
                         }).real);
    Number alpha = top * inverse;
    Scalar beta = avoidZero(-length.apply<math::CopySignOp>(alpha.real)).real;
    Number tau = (Number(beta) - alpha) / beta;
    taus.set(k, where(isDone, Number(beta.like(0)), tau));
    Number divisor = alpha - beta, factor = Number(beta.like(1)) / divisor;
    p.loop(k + 1, m, [&](Index i) { a.set(i, k, a(i, k) * inverse * factor); });
    a.set(k, k, where(isDone, top, Number(beta * scale)));
    reflect(p, a, k + 1, a, k, conj(taus(k)));
  });
  Array q = createIdentity(p, m, columns, a.getElement());
  p.loopBackward(steps, [&](Index k) { reflect(p, q, k, a, k, taus(k)); });
  return q;
}

Arrays ad::emitAlgorithm(Procedure &p, QrOp op, ArrayRef<Array> operands) {
  Array a = operands[0].copy();
  Index m = a.getRows(), n = a.getColumns(), inner = op.getFull() ? m : m.min(n);
  Scalar isFinite = a.isAllFinite();
  Array q = reflectToTriangle(p, a, inner), r(p, {inner, n}, a.getElement());
  Number zero = p.constant(a.getRealType(), 0);
  r.fill([&](Index i, Index j) {
    Number element = a(i, j);
    return where(p.compare(Predicate::sle, i, j), element, zero);
  });
  q.require(isFinite);
  r.require(isFinite);
  return {q, r};
}
