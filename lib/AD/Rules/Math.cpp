#include "AD/Analysis/Constants.h"
#include "AD/Builders/Decay.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::math;

static Scalar sqrt(Scalar x) { return x.apply<SqrtOp>(); }
static Scalar exp(Scalar x) { return x.apply<ExpOp>(); }

/// Whether 1 + x² rounds to x², which it does long before it overflows.
static Scalar isHuge(Scalar x) { return abs(x) > x.like(0x1p32); }

static Tangent slopeOfErf(Scalar x, Tangent dx, double sign) {
  return dx * (sign * 2 * std::numbers::inv_sqrtpi * exp(-(x * x)));
}

// Not 1 - y²: that is 0 once y has rounded to 1.
static Tangent tanhRule(Scalar x, Tangent dx) {
  Scalar e = createDecay(x), sum = 1 + e;
  return dx * (4 * e / (sum * sum));
}

// The operands are scaled to at most 1, so that their squares stay in range. The formula does not
// depend on the scale, so nor do its derivatives.
static Tangent atan2Rule(Scalar a, Scalar b, Tangent da, Tangent db) {
  Scalar scale = abs(a).apply<arith::MaximumFOp>(abs(b)).apply<StopGradientOp>();
  Scalar u = a / scale, v = b / scale;
  // At the origin the scale is 0, and a sum stands for it, since a pole needs a divisor that
  // varies.
  return (da * v - db * u) / (u * u + v * v) / where(isZero(scale), a + b, scale);
}

/// Whether a power has no pole, whatever its base.
static bool hasSafeExponent(Operation *power) {
  std::optional<double> exponent = getConstantExponent(power);
  return exponent && (*exponent >= 1 || *exponent == 0);
}

static LogicalResult differentiatePower(PowFOp op, JvpBuilder &b) {
  b.copy(op);
  Type element = getElementTypeOrSelf(op), wide = getAccumulatorType(element);
  auto widen = [&](Value source) { return Scalar(b, convertElements(b, b.lookup(source), wide)); };
  Scalar x = widen(op.getLhs()), y = widen(op);
  std::optional<double> constant = getConstantExponent(op);
  Scalar n = constant ? x.like(*constant) : widen(op.getRhs());
  // The factors are applied one by one, so that the strong zero makes x⁰ flat at 0 too.
  Tangent dy = convert(getTangent(b, op.getLhs()), wide) * n * x.apply<PowFOp>(n - 1);
  if (!hasSafeExponent(op))
    dy = markPole(dy, isZero(x) & (n < n.like(1)), x);
  dy = dy + convert(getTangent(b, op.getRhs()), wide) *
                where(isZero(x), x.like(1), x).apply<LogOp>() * y;
  b.setTangent(op, convert(dy, element).getValue());
  return success();
}

static LogicalResult differentiateIntegerPower(FPowIOp op, JvpBuilder &b) {
  b.copy(op);
  Type element = getElementTypeOrSelf(op), wide = getAccumulatorType(element);
  Scalar x(b, convertElements(b, b.lookup(op.getLhs()), wide)), n = getPrimal(b, op.getRhs());
  // n - 1 wraps around for the smallest n, where a division takes its place.
  Scalar below = n.apply<arith::SubIOp>(n.like(1));
  Scalar wraps(
      b, b.createOrFold<arith::CmpIOp>(arith::CmpIPredicate::sgt, below.getValue(), n.getValue()));
  Scalar power = x.apply<FPowIOp>(where(wraps, n, below)) / where(wraps, x, x.like(1));
  Scalar factor(b, b.createOrFold<arith::SIToFPOp>(x.getValue().getType(), n.getValue()));
  Tangent dy = convert(getTangent(b, op.getLhs()), wide) * factor * power;
  if (!hasSafeExponent(op))
    dy = markPole(dy, isZero(x) & (factor < x.like(0)), x);
  b.setTangent(op, convert(dy, element).getValue());
  return success();
}

static LogicalResult differentiateFma(FmaOp op, JvpBuilder &b) {
  (void)applyFormula(
      op, b, +[](Scalar x, Scalar y, Scalar, Tangent dx, Tangent dy) { return dx * y + dy * x; },
      /*isExact=*/false);
  b.setTangent(op, (getTangent(b, op.getC()) + getTangent(b, op)).getValue());
  return success();
}

static void checkFma(FmaOp op, LinearityCheck &check) {
  check.requireFactors(op.getA(), op.getB());
  check.requireTerms(op.getC());
}

static LogicalResult transposeFma(FmaOp op, TransposeBuilder &b) {
  Tangent dy = getCotangent(b, op);
  addIfLinear(b, op.getA(), [&] { return dy * getPrimal(b, op.getB()); });
  addIfLinear(b, op.getB(), [&] { return dy * getPrimal(b, op.getA()); });
  b.addCotangent(op.getC(), dy.getValue());
  return success();
}

static LogicalResult differentiateSincos(SincosOp op, JvpBuilder &b) {
  b.copy(op);
  Tangent dx = getTangent(b, op.getOperand());
  b.setTangent(op.getSin(), (dx * getPrimal(b, op.getCos())).getValue());
  b.setTangent(op.getCos(), (dx * -getPrimal(b, op.getSin())).getValue());
  return success();
}

static void addCopySignFlows(CopySignOp op, FlowGraph &graph) {
  graph.addData(op.getLhs(), op);
  graph.addControl(op.getRhs(), op);
}

static Tangent copySignRule(Scalar a, Scalar b, Tangent da) {
  Tangent growth = da * a.apply<SignOp>();
  return where(a.like(1).apply<CopySignOp>(b.apply<StopGradientOp>()) < a.like(0), -growth, growth);
}

void ad::attachMathRules(MLIRContext *c) {
  using S = Scalar;
  using T = Tangent;
  using std::numbers::ln2, std::numbers::log2e, std::numbers::log10e;

  attachFormula<ExpOp>(c, [](S, S y, T dx) { return dx * y; });
  attachFormula<Exp2Op>(c, [](S, S y, T dx) { return dx * (ln2 * y); });
  // Not y + 1, which cancels for very negative x.
  attachFormula<ExpM1Op>(c, [](S x, S, T dx) { return dx * exp(x); });
  attachFormula<LogOp>(c, [](S x, S, T dx) { return dx / x; });
  attachFormula<Log2Op>(c, [](S x, S, T dx) { return dx * log2e / x; });
  attachFormula<Log10Op>(c, [](S x, S, T dx) { return dx * log10e / x; });
  attachFormula<Log1pOp>(c, [](S x, S, T dx) { return dx / (1 + x); });

  attachFormula<SqrtOp>(c, [](S, S y, T dx) { return dx / (2 * y); });
  attachFormula<RsqrtOp>(c, [](S x, S y, T dx) { return dx * (-0.5 * y) / x; });
  attachFormula<CbrtOp>(c, [](S, S y, T dx) { return dx / (3 * (y * y)); });
  attachRule<differentiatePower>(c);
  attachRule<differentiateIntegerPower>(c);

  attachFormula<SinOp>(c, [](S x, S, T dx) { return dx * x.apply<CosOp>(); });
  attachFormula<CosOp>(c, [](S x, S, T dx) { return dx * -x.apply<SinOp>(); });
  attachFormula<TanOp>(c, [](S, S y, T dx) { return dx * (1 + y * y); });
  attachFormula<AsinOp>(c, [](S x, S, T dx) { return dx / sqrt((1 - x) * (1 + x)); });
  attachFormula<AcosOp>(c, [](S x, S, T dx) { return -dx / sqrt((1 - x) * (1 + x)); });
  attachFormula<AtanOp>(c, [](S x, S, T dx) {
    return dx / where(isHuge(x), x, 1 + x * x) / where(isHuge(x), x, x.like(1));
  });
  attachFormula<Atan2Op>(c, [](S a, S b, S, T da, T db) { return atan2Rule(a, b, da, db); });
  attachRule<differentiateSincos>(c);

  attachFormula<SinhOp>(c, [](S x, S, T dx) { return dx * x.apply<CoshOp>(); });
  attachFormula<CoshOp>(c, [](S x, S, T dx) { return dx * x.apply<SinhOp>(); });
  attachFormula<TanhOp>(c, [](S x, S, T dx) { return tanhRule(x, dx); });
  attachFormula<AsinhOp>(
      c, [](S x, S, T dx) { return dx / where(isHuge(x), abs(x), sqrt(1 + x * x)); });
  attachFormula<AcoshOp>(c, [](S x, S, T dx) { return dx / (sqrt(x - 1) * sqrt(x + 1)); });
  attachFormula<AtanhOp>(c, [](S x, S, T dx) { return dx / ((1 - x) * (1 + x)); });

  attachFormula<ErfOp>(c, [](S x, S, T dx) { return slopeOfErf(x, dx, 1); });
  attachFormula<ErfcOp>(c, [](S x, S, T dx) { return slopeOfErf(x, dx, -1); });

  attachExactFormula<AbsFOp>(c, [](S x, S, T dx) { return dx * x.apply<SignOp>(); });
  attachExactFormula<CopySignOp>(c, [](S a, S b, S, T da, T) { return copySignRule(a, b, da); });
  attachExactFormula<SignOp>(c, [](S, S, T dx) { return T(dx.getBuilder(), nullptr); });
  attachRule<addCopySignFlows>(c);
  attachRule<differentiateFma>(c);
  attachRule<transposeFma, checkFma>(c);

  attachTo<addControlFlows, CeilOp, FloorOp, RoundOp, RoundEvenOp, TruncOp, IsFiniteOp, IsInfOp,
           IsNaNOp, IsNormalOp>(c);
}
