#include "Lower/Elementary.h"

#include "Lower/Approximation.h"
#include "Lower/Polynomials.h"

#include <numbers>

namespace mlir::ad::codegen::elementary {
namespace {

using namespace polynomials;
using std::numbers::ln2, std::numbers::log10e, std::numbers::log2e;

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
  auto [counted, m] = normalize(x, mayBeSubnormal);
  if (x.element().isF32())
    return {counted, horner(m, log1pF32).fma(m * m, m)};
  // 2s = m - s m, so the largest term is exact.
  Number s = m / (m + 2), z = s * s;
  return {counted, horner(z, atanhF64).fma(z, -m).fma(s, m)};
}

} // namespace

Normalized normalize(Number x, bool mayBeSubnormal) {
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
  return {counted, m};
}

Number withLogarithmsLimits(Number result, Number x) {
  return x.unless(x < INFINITY, result).unless(x.equals(0), -INFINITY).unless(x < 0, NAN);
}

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

Number erfc(Number x) {
  // The tail underflows here, and computing that is slow.
  Number vanishes = x.abs() > x.byWidth(10.1, 27.3), a = x.abs().unless(vanishes, 0);
  Number minusTwice = a * -2, u = a / (a + x.byWidth(2, 4));
  Number excess = horner(u.fma(2, -1), scaledErfcF32, scaledErfcF64) * u;
  // exp(a^2) erfc(a) = (1 + excess) / (1 + 2a), here with a correction by its remainder.
  Number inverse = x.like(1) / (x.like(1) - minusTwice), scaled = excess.fma(inverse, inverse);
  scaled = (scaled.fma(minusTwice, 1) - scaled + excess).fma(inverse, scaled);
  // The rounding of the square would be multiplied by the square.
  Number square = a * a, lost = (-a).fma(a, square);
  auto [power, fraction] = reduceExponential(-square, 64);
  Number tail = scaled.fma(lost.fma(fraction, lost) + fraction, scaled) * power * 0x1p-64;
  tail = tail.unless(vanishes, 0);
  return tail.unless(x < 0, x.like(2) - tail);
}

/// Beyond this, 1 is lost beside a number, and its square nears the end of the range of f32.
constexpr double huge = 0x1p60;

/// log(1 + excess), or log(2a) where `a` is huge.
static Number logOfOnePlus(Number excess, Number a) {
  Number isHuge = a > huge, result = log1p(excess.unless(isHuge, a));
  return result.unless(isHuge, result + ln2);
}

Number asinh(Number x) {
  Number a = x.abs();
  return logOfOnePlus(a.fma(a / (a.fma(a, 1).apply<math::SqrtOp>() + 1), a), a).withSignOf(x);
}

Number acosh(Number x) {
  Number t = x - 1;
  return logOfOnePlus(t + t.fma(t, t + t).apply<math::SqrtOp>(), x).unless(x < 1, NAN);
}

Number atanh(Number x) {
  Number a = x.abs();
  return (log1p((a + a) / (x.like(1) - a)) * 0.5).withSignOf(x).unless(a > 1, NAN);
}

} // namespace mlir::ad::codegen::elementary
