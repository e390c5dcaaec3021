#include "Lower/Elementary.h"

#include "Emit/Lanes.h"
#include "Lower/Polynomials.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"

#include <numbers>

namespace mlir::ad::codegen::elementary {
namespace {

using namespace polynomials;
using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;

Number horner(Number x, ArrayRef<double> coefficients) {
  Number sum = x.like(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = sum.fma(x, coefficient);
  return sum;
}

Number horner(Number x, ArrayRef<double> f32, ArrayRef<double> f64) {
  return horner(x, x.byWidth(f32, f64));
}

int mantissaBits(Number x) { return x.byWidth(23, 52); }
int exponentBias(Number x) { return x.byWidth(127, 1023); }

/// Adding this rounds to an integer, which is then in the low bits.
double roundingOffset(Number x) { return std::ldexp(1.5, mantissaBits(x)); }

/// These keep a NaN.
Number atMost(Number x, double limit) { return x.unless(x > limit, limit); }
Number atLeast(Number x, double limit) { return x.unless(x < limit, limit); }

/// exp(x) = 2^(n + shift) * (1 + fraction) / 2^shift
struct Exponential {
  /// 2^(n + shift)
  Number power;
  Number fraction;
};

Number expm1NearZero(Number r) { return horner(r, expm1F32, expm1F64).fma(r * r, r); }

/// `offset` is `roundingOffset`, plus the exponent's bias and a shift that keeps the power normal.
Exponential reduceExponential(Number x, Number offset, bool isBase2 = false) {
  Number rounded = x.fma(isBase2 ? 1 : log2e, offset), n = rounded - offset;
  Number r =
      isBase2 ? (x - n) * ln2
              : n.fma(x.byWidth(1.9046542121259336e-09, -2.3190468138462996e-17), n.fma(-ln2, x));
  return {(rounded.bits() << mantissaBits(x)).asFloat(), expm1NearZero(r)};
}

Exponential reduceExponential(Number x, int shift) {
  return reduceExponential(x, x.like(roundingOffset(x) + exponentBias(x) + shift));
}

Number expOfAnyBase(Number x, bool isBase2) {
  double unit = isBase2 ? 1 : ln2, bias = exponentBias(x);
  // Computing a result that underflows is slow, and masked softmax is full of them.
  Number vanishes = x < -(bias + mantissaBits(x)) * unit;
  x = atMost(x.unless(vanishes, 0), (bias + 1.2) * unit);
  Number isNegative = x < 0;
  double offset = roundingOffset(x) + bias;
  auto [power, fraction] =
      reduceExponential(x, x.like(offset - 2).unless(isNegative, offset + 64), isBase2);
  return (power.fma(fraction, power) * x.like(4).unless(isNegative, 0x1p-64)).unless(vanishes, 0);
}

/// exp(x) / 2 for x >= 0, which is finite a little longer than exp(x).
Number halfExp(Number x) {
  auto [power, fraction] = reduceExponential(atMost(x, (exponentBias(x) + 2.2) * ln2), -2);
  return power.fma(fraction, power) * 2;
}

/// log(x) = exponent * log(2) + rest, for finite x > 0.
struct Logarithm {
  Number exponent, rest;
};

Logarithm reduceLogarithm(Number x, bool mayBeSubnormal = true) {
  Number shift = x.like(0);
  if (mayBeSubnormal) {
    Number isSubnormal = x < std::ldexp(1, 1 - exponentBias(x));
    x = x.unless(isSubnormal, x * 0x1p54);
    shift = shift.unless(isSubnormal, 54);
  }
  Number bits = x.bits();
  Number exponent = (bits - x.like(std::sqrt(0.5)).bits()) >> mantissaBits(x);
  Number m = (bits - (exponent << mantissaBits(x))).asFloat() - 1;
  // Only AVX-512 converts from i64 directly.
  Number counted =
      (exponent + x.like(roundingOffset(x)).bits()).asFloat() - (shift + roundingOffset(x));
  if (x.element().isF32())
    return {counted, horner(m, log1pF32).fma(m * m, m)};
  // 2s = m - s m, so the largest term is exact.
  Number s = m / (m + 2), z = s * s;
  return {counted, horner(z, atanhF64).fma(z, -m).fma(s, m)};
}

Number withLogarithmsLimits(Number result, Number x) {
  return x.unless(x < INFINITY, result).unless(x.equals(0), -INFINITY).unless(x < 0, NAN);
}

/// sin(x + quarters * pi / 2)
Number sinAfter(Number x, int quarters, StringRef name) {
  Number rounded = x.fma(2 / std::numbers::pi, roundingOffset(x)), n = rounded - roundingOffset(x);
  Number r = x;
  for (double part :
       x.byWidth(std::array{1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15},
                 std::array{1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33}))
    r = n.fma(-part, r);
  Number z = r * r, quadrant = rounded.bits() + quarters;
  Number sine = horner(z, sinF32, sinF64).fma(z * r, r),
         cosine = horner(z, cosF32, cosF64).fma(z, 1);
  Number sign = (quadrant & 2) << x.byWidth(30, 62);
  Number result = (sine.unless((quadrant & 1).differs(0), cosine).bits() ^ sign).asFloat();
  if (quarters == 0)
    result = result.unless(x.equals(0), x);
  // Beyond this, three parts of pi are too few.
  Number isHuge = x.abs() > x.byWidth(1e4, 1e9);
  Code &code = *x.code;
  return {code,
          code.choose(
              allLanes(code, (!isHuge).value), [&] { return Code::Values{result.value}; },
              [&] { return Code::Values{result.unless(isHuge, callLibm(name, x)).value}; })[0]};
}

} // namespace

Number exp(Number x) { return expOfAnyBase(x, false); }
Number exp2(Number x) { return expOfAnyBase(x, true); }

Number expm1(Number x) {
  auto [power, fraction] =
      reduceExponential(atLeast(atMost(x, (exponentBias(x) + 1.2) * ln2), -50), -1);
  return (power.fma(fraction, power - 0.5) * 2).unless(x.abs() < 0x1p-60, x);
}

/// exp(-2|x|), which is 2^-64 times as large as the parts say.
static Exponential reduceDecay(Number x) {
  Number exponent = x.abs() * -2;
  return reduceExponential(atLeast(exponent, -(exponentBias(x) + mantissaBits(x) + 1) * ln2), 64);
}

Number decay(Number x) {
  auto [power, fraction] = reduceDecay(x);
  return power.fma(fraction, power) * 0x1p-64;
}

Number tanh(Number x) {
  auto [power, fraction] = reduceDecay(x);
  Number e = power.fma(fraction, power - 0x1p64);
  return (e / (e + 0x1p65)).withSignOf(x);
}

Number sinh(Number x) {
  Number half = halfExp(x.abs()), z = x * x;
  Number nearZero = horner(z, sinhF32, sinhF64).fma(z * x, x);
  return (half - x.like(0.25) / half).unless(z < 1, nearZero).withSignOf(x);
}

Number cosh(Number x) {
  Number half = halfExp(x.abs());
  return half + x.like(0.25) / half;
}

Number log(Number x) {
  auto [exponent, rest] = reduceLogarithm(x);
  return withLogarithmsLimits(exponent.fma(ln2, rest), x);
}

Number log2(Number x) {
  auto [exponent, rest] = reduceLogarithm(x);
  return withLogarithmsLimits(rest.fma(log2e, exponent), x);
}

Number log10(Number x) {
  auto [exponent, rest] = reduceLogarithm(x);
  // With the constants' low parts, powers of ten come out exact.
  Number low = exponent.fma(x.byWidth(-1.4320988924509948e-08, -2.8037281277851704e-18),
                            rest * x.byWidth(-1.0103050118726031e-08, 1.098319650216765e-17));
  return withLogarithmsLimits(exponent.fma(0.30102999566398120, rest.fma(log10e, low)), x);
}

Number log1p(Number x) {
  Number u = x + 1;
  auto [exponent, rest] = reduceLogarithm(u, /*mayBeSubnormal=*/false);
  Number result = exponent.fma(ln2, rest + (x - (u - 1)) / u);
  return withLogarithmsLimits(result, u).unless(x.equals(0), x);
}

Number erf(Number x) {
  Number a = atMost(x.abs(), x.byWidth(4, 6)), z = a * a;
  Number logErfc = x.element().isF32()
                       ? horner(a - 2, logErfcF32)
                       : (-a).fma(a, horner((a - 2.5) / (a + 2.5), scaledLogErfcF64));
  auto [power, fraction] = reduceExponential(logErfc, 0);
  Number tail = x.like(1) - power.fma(fraction, power);
  return horner(z, erfF32, erfF64).fma(a, a).unless(a > 1, tail).withSignOf(x);
}

Number sin(Number x) { return sinAfter(x, 0, "sin"); }
Number cos(Number x) { return sinAfter(x, 1, "cos"); }

Number pow(Number x, Number y) {
  if (!x.element().isF32())
    return callLibm("pow", {x, y});
  Type wide = x.code->getF64Type();
  Number magnitude = exp(y.convert<arith::ExtFOp>(wide) * log(x.abs().convert<arith::ExtFOp>(wide)))
                         .convert<arith::TruncFOp>(x.element());
  auto isWhole = [](Number value) { return value.apply<math::TruncOp>().equals(value); };
  Number isInteger = isWhole(y), isOdd = isInteger & !isWhole(y * 0.5);
  magnitude = magnitude.unless(y.equals(0) | x.equals(1) | (x.equals(-1) & y.isInfinite()), 1);
  return magnitude.unless(isOdd, magnitude.withSignOf(x))
      .unless((x < 0) & (x > -INFINITY) & !isInteger, NAN);
}

Number callLibm(StringRef name, ArrayRef<Number> operands) {
  Number x = operands[0];
  Code &code = *x.code;
  auto call = [&](function_ref<Value(Value)> laneOf) -> Value {
    auto scalars =
        llvm::map_to_vector(operands, [&](const Number &operand) { return laneOf(operand.value); });
    return code.make<func::CallOp>(name.str() + x.byWidth("f", ""), x.element(), scalars)
        .getResult(0);
  };
  auto type = dyn_cast<VectorType>(x.type());
  if (!type)
    return {code, call([](Value scalar) { return scalar; })};
  return {code, code.loop(0, type.getNumElements(), 1, x.value, [&](Size lane, ValueRange results) {
            Value position = code.integer(lane);
            Value result = call(
                [&](Value vector) { return code.make<LLVM::ExtractElementOp>(vector, position); });
            return Code::Values{code.make<LLVM::InsertElementOp>(results[0], result, position)};
          })[0]};
}

} // namespace mlir::ad::codegen::elementary
