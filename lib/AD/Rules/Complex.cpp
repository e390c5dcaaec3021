// A transpose is that of the bilinear form Re(x y), with no conjugate. This is JAX's convention.

#include "AD/Builders/Scalars.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Complex/IR/Complex.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::complex;

static Tangent zeroLike(Tangent tangent) { return {tangent.getBuilder(), nullptr}; }
static Tangent conjugate(Tangent z) { return makeComplex(re(z), -im(z)); }

/// The part of a change that is along the ray through `z`. It has a pole at the origin, like the
/// root of a sum of squares, whose scale does not matter to the formula or its derivatives.
static Tangent getRadial(Scalar z, Scalar length, Tangent dz) {
  Scalar scale = where(isZero(length), length.like(1), length).apply<StopGradientOp>();
  return (re(dz) * (re(z) / scale) + im(dz) * (im(z) / scale)) / (length / scale);
}

/// The change in the angle of `z`, or 0 at the origin.
static Tangent getAngular(Scalar z, Tangent dz) {
  Scalar length = z.apply<AbsOp>();
  return where(length > length.like(0),
               (im(dz) * (re(z) / length) - re(dz) * (im(z) / length)) / length);
}

static Scalar replaceZeroByOne(Scalar z) { return where(isZero(z), z.like(1), z); }

/// The derivative of xⁿ in x. A complex power of 0 is NaN even where its exponent is 0.
static Tangent powerRule(Scalar x, Scalar n, Scalar y, Tangent dx) {
  Scalar isSteep = isZero(x) & (re(n) < re(n).like(1));
  Scalar atZero = where(isZero(n - 1) | isSteep, n, n.like(0));
  return markPole(dx * where(isZero(x), atZero, n * (y / replaceZeroByOne(x))), isSteep, re(x));
}

static LogicalResult differentiateIntegerPower(PowiOp op, JvpBuilder &b) {
  b.copy(op);
  Scalar x = getPrimal(b, op.getLhs());
  Scalar n(b, arith::SIToFPOp::create(b, op.getType().getElementType(), b.lookup(op.getRhs())));
  Scalar below = getPrimal(b, op.getRhs()).apply<arith::SubIOp>(getPrimal(b, op.getRhs()).like(1));
  Scalar wraps(b, arith::CmpIOp::create(b, arith::CmpIPredicate::sgt, below.getValue(),
                                        b.lookup(op.getRhs())));
  Scalar power = where(wraps, getPrimal(b, op) / x,
                       Scalar(b, b.copyWith(op, {x.getValue(), below.getValue()})->getResult(0)));
  b.setTangent(op, (getTangent(b, op.getLhs()) * makeComplex(n, n.like(0)) * power).getValue());
  return success();
}

static LogicalResult transposeParts(Operation *op, TransposeBuilder &b) {
  Tangent dy = getCotangent(b, op->getResult(0));
  addIfLinear(b, op->getOperand(0), [&] {
    if (isa<ReOp>(op))
      return makeComplex(dy, zeroLike(dy));
    if (isa<ImOp>(op))
      return makeComplex(zeroLike(dy), -dy);
    return isa<ConjOp>(op) ? conjugate(dy) : re(dy);
  });
  if (isa<CreateOp>(op))
    addIfLinear(b, op->getOperand(1), [&] { return -im(dy); });
  return success();
}

void ad::attachComplexRules(MLIRContext *c) {
  using S = Scalar;
  using T = Tangent;

  attachExactFormula<CreateOp>(c, [](S, S, S, T da, T db) { return makeComplex(da, db); });
  attachExactFormula<ReOp>(c, [](S, S, T dz) { return re(dz); });
  attachExactFormula<ImOp>(c, [](S, S, T dz) { return im(dz); });
  attachExactFormula<ConjOp>(c, [](S, S, T dz) { return conjugate(dz); });
  attachToOps<transposeParts, requireLinearOperands, CreateOp, ReOp, ImOp, ConjOp>(c);

  attachExactFormula<AbsOp>(c, [](S z, S y, T dz) { return getRadial(z, y, dz); });
  attachExactFormula<AngleOp>(c, [](S z, S, T dz) { return getAngular(z, dz); });
  attachFormula<complex::SignOp>(
      c, [](S z, S y, T dz) { return makeComplex(zeroLike(dz), getAngular(z, dz)) * y; });

  attachFormula<ExpOp>(c, [](S, S y, T dz) { return dz * y; });
  attachFormula<Expm1Op>(c, [](S z, S, T dz) { return dz * z.apply<ExpOp>(); });
  attachFormula<LogOp>(c, [](S z, S, T dz) { return dz / z; });
  attachFormula<Log1pOp>(c, [](S z, S, T dz) { return dz / (1 + z); });
  attachFormula<SqrtOp>(c, [](S, S y, T dz) { return dz / (y + y); });
  attachFormula<RsqrtOp>(c, [](S z, S y, T dz) { return dz * (-0.5 * y) / z; });
  attachFormula<PowOp>(c, [](S a, S b, S y, T da, T db) {
    return powerRule(a, b, y, da) + db * replaceZeroByOne(a).apply<LogOp>() * y;
  });
  attachRule<differentiateIntegerPower>(c);

  attachFormula<SinOp>(c, [](S z, S, T dz) { return dz * z.apply<CosOp>(); });
  attachFormula<CosOp>(c, [](S z, S, T dz) { return dz * -z.apply<SinOp>(); });
  // sech² z = 4e / (1 + e)² with e = exp(∓2z), which neither cancels nor overflows.
  static constexpr auto sechSquared = [](S z) {
    S e = (2 * where(re(z) < re(z).like(0), z, -z)).apply<ExpOp>();
    return 4 * e / ((1 + e) * (1 + e));
  };
  attachFormula<TanhOp>(c, [](S z, S, T dz) { return dz * sechSquared(z); });
  attachFormula<TanOp>(c,
                       [](S z, S, T dz) { return dz * sechSquared(makeComplex(-im(z), re(z))); });
  attachFormula<Atan2Op>(
      c, [](S a, S b, S, T da, T db) { return (da * b - db * a) / (a * a + b * b); });

  attachTo<addControlFlows, EqualOp, NotEqualOp>(c);
  attachTo<addBitFlows, BitcastOp>(c);
}
