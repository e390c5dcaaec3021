// The JVPs of the factorizations. Each follows from the tangent of the product of the factors, and
// from the form that the factors keep. M. Giles, "An extended collection of matrix derivative
// results for forward and reverse mode algorithmic differentiation", 2008, has the real ones.

#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Matrices.h"
#include "AD/Rules/Registration.h"

using namespace mlir;
using namespace mlir::ad;

using Predicate = arith::CmpIPredicate;
using E = const Element &;

static void setTangent(JvpBuilder &b, Value result, Value tangent) {
  b.setTangent(result, tangent ? castTo(b, tangent, result.getType()) : nullptr);
}

namespace {
struct Triangle {
  Value matrix;
  bool isUpper = false, hasUnitDiagonal = false;
  /// Only if the primal is NaN wherever the triangle is singular. Else a zero may hide a pole.
  bool hasStrongZero = false;

  Value solve(ImplicitLocOpBuilder &b, const Matrix &rhs, bool isTransposed = false) const {
    Value dense = materialize(b, rhs);
    return TriangularSolveOp::create(b, dense.getType(), matrix, dense, isUpper, hasUnitDiagonal,
                                     isTransposed, hasStrongZero);
  }

  Matrix solveFromRight(ImplicitLocOpBuilder &b, const Matrix &rhs) const {
    return Matrix(solve(b, rhs.transposed(), /*isTransposed=*/true)).transposed();
  }
};
} // namespace

/// Whether `a <= b`, if the types tell.
static std::optional<bool> isAtMost(OpFoldResult a, OpFoldResult b) {
  std::optional<int64_t> x = getConstantIntValue(a), y = getConstantIntValue(b);
  return x && y ? std::optional(*x <= *y) : a == b ? std::optional(true) : std::nullopt;
}

static Sizes withCore(Sizes sizes, OpFoldResult rows, OpFoldResult columns) {
  sizes[sizes.size() - 2] = rows;
  sizes.back() = columns;
  return sizes;
}

static std::pair<OpFoldResult, OpFoldResult> getCore(const Sizes &sizes) {
  return {sizes[sizes.size() - 2], sizes.back()};
}

/// The Hermitian matrix that a lower triangle stands for.
static Value mirrorLowerTriangle(JvpBuilder &b, Value source) {
  Matrix lower = b.getTangent(source);
  return mapTangent(b, b.lookup(source), [&](E e) {
    Tangent own = e.tangent(lower), mirrored = e.tangent(lower.adjoint());
    own = where(e.isOnDiagonal(), keepRealPart(own), own);
    return where(e.isAboveDiagonal(), mirrored, own);
  });
}

// L⁻¹ dA L⁻ᴴ = L⁻¹ dL + (L⁻¹ dL)ᴴ, of which the first term is lower triangular.
static LogicalResult differentiateCholesky(CholeskyOp op, JvpBuilder &b) {
  b.copy(op);
  if (!b.getTangent(op.getMatrix()))
    return success();
  Triangle l{.matrix = b.lookup(op), .hasStrongZero = true};
  Matrix half = l.solve(b, mirrorLowerTriangle(b, op.getMatrix()));
  Value whole = l.solve(b, half.adjoint());
  Value lower = mapTangent(b, whole, [&](E e) {
    Tangent x = e.tangent(whole), below = where(e.isBelowDiagonal(), x);
    return where(e.isOnDiagonal(), keepRealPart(x) * 0.5, below);
  });
  setTangent(b, op, multiplyByTangent(b, l.matrix, lower));
  return success();
}

/// L or U as a square matrix, which the identity fills up.
static Value unpackFactor(ImplicitLocOpBuilder &b, Value factors, bool isUpper) {
  Sizes sizes = getSizes(b, factors);
  auto [m, n] = getCore(sizes);
  OpFoldResult side = isUpper ? n : m, other = isUpper ? m : n;
  return createMatrices(b, withCore(sizes, side, side), [&](E e) {
    Index row = e.getRow(), column = e.getColumn(), last = Index(b, other) - 1;
    Scalar stored(b, m == n    ? e.primal(factors).getValue()
                     : isUpper ? e.at(factors, row.min(last), column)
                               : e.at(factors, row, column.min(last)));
    Scalar isStored = e.compare(isUpper ? Predicate::sle : Predicate::sgt, row, column);
    isStored = isStored & e.compare(Predicate::sle, isUpper ? row : column, last);
    Scalar one = stored.like(1), zero = stored.like(0);
    return where(isStored, stored, where(e.isOnDiagonal(), one, zero)).getValue();
  });
}

// L⁻¹ P dA U⁻¹ = L⁻¹ dL + dU U⁻¹: a strictly lower and an upper triangle.
static LogicalResult differentiateLu(LuOp op, JvpBuilder &b) {
  b.copy(op);
  Value da = b.getTangent(op.getMatrix()), factors = b.lookup(op.getFactors());
  if (!da)
    return success();
  Value permuted = mapTangent(b, factors, [&](E e) -> Tangent {
    Value row =
        arith::IndexCastOp::create(b, b.getIndexType(), e.ofRow(b.lookup(op.getPermutation())));
    return {b, e.at(da, {b, row}, e.getColumn())};
  });
  Triangle l{unpackFactor(b, factors, false)}, u{unpackFactor(b, factors, true), true};
  Matrix both = u.solveFromRight(b, l.solve(b, permuted));
  auto keep = [&](bool isLower) {
    return mapTangent(b, factors, [&](E e) {
      Tangent x = e.tangent(both), zero(b, nullptr);
      return where(e.isBelowDiagonal(), isLower ? x : zero, isLower ? zero : x);
    });
  };
  Value dl = multiplyByTangent(b, l.matrix, keep(true));
  Value du = multiplyTangent(b, keep(false), u.matrix);
  setTangent(b, op.getFactors(), mapTangent(b, factors, [&](E e) {
               Tangent lower = e.tangent(dl), upper = e.tangent(du);
               return where(e.isBelowDiagonal(), lower, upper);
             }));
  return success();
}

static LogicalResult refuseFull(Operation *op) {
  return op->emitError("cannot differentiate the full '")
         << op->getName() << "' of this shape: its extra vectors are not determined by the matrix; "
         << "ask for the reduced form";
}

static Value takeColumns(ImplicitLocOpBuilder &b, Value matrices, OpFoldResult count) {
  Sizes sizes = getSizes(b, matrices);
  if (std::exchange(sizes.back(), count) == count)
    return matrices;
  return createMatrices(b, sizes, [&](E e) { return e.at(matrices, e.getRow(), e.getColumn()); });
}

// Qᴴ dA R⁻¹ = Qᴴ dQ + dR R⁻¹: a skew-Hermitian matrix, and an upper triangle with a real diagonal.
static LogicalResult differentiateQr(QrOp op, JvpBuilder &b) {
  b.copy(op);
  Value da = b.getTangent(op.getMatrix()), q = b.lookup(op.getQ()), r = b.lookup(op.getR());
  if (!da)
    return success();
  auto [m, n] = getCore(getSizes(b, b.lookup(op.getMatrix())));
  if (op.getFull() && !isAtMost(m, n).value_or(false))
    return refuseFull(op);
  OpFoldResult rank = getSizes(b, q).back();
  Triangle square{takeColumns(b, r, rank), /*isUpper=*/true};
  Matrix scaled = square.solveFromRight(b, takeColumns(b, da, rank));
  Matrix rotated = multiplyByTangent(b, Matrix(q).adjoint(), scaled);
  Value spin = mapTangent(b, rotated, [&](E e) {
    Tangent own = e.tangent(rotated), mirrored = -e.tangent(rotated.adjoint());
    own = where(e.isOnDiagonal(), keepImaginaryPart(own), own);
    return where(e.isAboveDiagonal(), mirrored, own);
  });
  auto subtract = [&](const Matrix &x, const Matrix &y) {
    return mapTangent(b, x, [&](E e) {
      Tangent first = e.tangent(x);
      return first - e.tangent(y);
    });
  };
  Value upper = subtract(rotated, spin), dr;
  setTangent(b, op.getQ(), subtract(scaled, multiplyByTangent(b, q, upper)));
  if (rank == n) {
    dr = multiplyTangent(b, upper, r);
  } else {
    Value projected = multiplyByTangent(b, Matrix(q).adjoint(), da);
    dr = subtract(projected, multiplyTangent(b, spin, r));
  }
  setTangent(b, op.getR(), mapTangent(b, r, [&](E e) {
               Tangent x = e.tangent(dr);
               return where(e.isBelowDiagonal(), {b, nullptr}, x);
             }));
  return success();
}

/// Divides element (i, j) by `gap`, and gives 0 on the diagonal.
static Tangent divideByGap(E e, Tangent x, Scalar gap) {
  Scalar isDiagonal = e.isOnDiagonal();
  return where(isDiagonal, {x.getBuilder(), nullptr},
               divideByReal(x, where(isDiagonal, gap.like(1), gap)));
}

// Vᴴ dA V = dW + (Vᴴ dV) W - W (Vᴴ dV). The phases are held so that Vᴴ dV has no diagonal.
static LogicalResult differentiateEigh(EighOp op, JvpBuilder &b) {
  b.copy(op);
  if (!b.getTangent(op.getMatrix()))
    return success();
  Value w = b.lookup(op.getValues()), v = b.lookup(op.getVectors());
  Value moved = multiplyByVectors(b, mirrorLowerTriangle(b, op.getMatrix()), v, w);
  setTangent(b, op.getValues(), getRealColumnDots(b, v, moved));
  if (!b.isActive(op.getVectors()))
    return success();
  Value rotated = multiplyByTangent(b, Matrix(v).adjoint(), moved);
  Value spin = mapTangent(b, rotated, [&](E e) {
    Scalar wi(b, e.ofRow(w)), wj(b, e.ofColumn(w)), gap = wj - wi;
    return divideByGap(e, e.tangent(rotated), gap);
  });
  setTangent(b, op.getVectors(), multiplyByTangent(b, v, spin));
  return success();
}

/// The tangent of U, given dA V and `rotated` = Uᴴ dA V. For that of V, pass the same of Aᴴ. Only
/// one of the two `takesPhase`.
static Value differentiateSingularVectors(ImplicitLocOpBuilder &b, const Matrix &u, Value s,
                                          function_ref<Value()> getMoved, const Matrix &rotated,
                                          bool takesPhase) {
  Value spin = mapTangent(b, rotated, [&](E e) {
    Scalar si(b, e.ofRow(s)), sj(b, e.ofColumn(s)), sum = si + sj, gap = sj - si;
    // Shares of the sum keep the squares of the values out of the formula.
    Scalar safe = where(isZero(sum), sum.like(1), sum);
    Tangent own = e.tangent(rotated), mixed = multiplyByReal(own, sj / safe);
    mixed = divideByGap(e, mixed + multiplyByReal(e.tangent(rotated.adjoint()), si / safe), gap);
    if (!takesPhase)
      return mixed;
    return mixed + divideByReal(where(e.isOnDiagonal(), keepImaginaryPart(own)), si);
  });
  Value within = multiplyByTangent(b, u, spin);
  auto [rows, rank] = getCore(u.getSizes(b));
  if (isAtMost(rows, rank).value_or(false))
    return within;
  Value moved = getMoved(), projected = multiplyByTangent(b, u, rotated);
  return mapTangent(b, u, [&](E e) {
    Tangent all = e.tangent(moved), outside = all - e.tangent(projected);
    outside = where(e.compare(Predicate::sgt, {b, rows}, {b, rank}), outside);
    outside = divideByReal(outside, {b, e.ofColumn(s)});
    return e.tangent(within) + outside;
  });
}

static LogicalResult differentiateSvd(SvdOp op, JvpBuilder &b) {
  b.copy(op);
  Value da = b.getTangent(op.getMatrix()), s = b.lookup(op.getValues());
  if (!da)
    return success();
  auto [m, n] = getCore(getSizes(b, b.lookup(op.getMatrix())));
  if (op.getFull() && m != n && (b.isActive(op.getU()) || b.isActive(op.getVh())))
    return refuseFull(op);
  Value u = b.lookup(op.getU());
  Matrix v = Matrix(b.lookup(op.getVh())).adjoint();
  if (op.getFull() && m != n) {
    u = takeColumns(b, u, getSizes(b, s).back());
    v = takeColumns(b, materialize(b, v), getSizes(b, s).back());
  }
  Value moved = multiplyByVectors(b, da, v, s);
  setTangent(b, op.getValues(), getRealColumnDots(b, u, moved));
  Matrix rotated = multiplyByTangent(b, Matrix(u).adjoint(), moved);
  if (b.isActive(op.getU()))
    setTangent(b, op.getU(),
               differentiateSingularVectors(b, u, s, [&] { return moved; }, rotated, true));
  if (b.isActive(op.getVh())) {
    auto getMoved = [&] { return multiplyTangent(b, Matrix(da).adjoint(), u); };
    Matrix dv = differentiateSingularVectors(b, v, s, getMoved, rotated.adjoint(), false);
    setTangent(b, op.getVh(), materialize(b, dv.adjoint()));
  }
  return success();
}

static void addLuFlows(LuOp op, FlowGraph &graph) {
  graph.addData(op.getMatrix(), op.getFactors());
  graph.addControl(op.getMatrix(), op.getPivots());
  graph.addControl(op.getMatrix(), op.getPermutation());
}

void ad::attachFactorizationRules(MLIRContext *context) {
  attachRule<differentiateCholesky>(context);
  attachRule<differentiateLu>(context);
  attachRule<addLuFlows>(context);
  attachRule<differentiateQr>(context);
  attachRule<differentiateEigh>(context);
  attachRule<differentiateSvd>(context);
  attachTo<batchAlgorithm, CholeskyOp, LuOp, QrOp, EighOp, SvdOp>(context);
}
