// The powers and roots of `Elementary.h`.

#include "Lower/Approximation.h"
#include "Lower/Elementary.h"
#include "Lower/Polynomials.h"

#include <numbers>

namespace mlir::ad::codegen::elementary {
namespace {

using namespace polynomials;

/// The sum of these is log(2). The product of the first with any exponent is exact.
constexpr double ln2High = 0x1.62e42fefa38p-1, ln2Low = 0x1.ef35793c7673p-45;

/// A sum that is not rounded, for twice the digits of an f64.
struct Extended {
  Number high, low;

  /// For an `other` that is no larger than this, unless this is 0.
  Extended operator+(const Extended &other) const {
    Number sum = high + other.high;
    return {sum, (high - sum + other.high) + (low + other.low)};
  }
  Extended operator*(const Extended &other) const {
    Number product = high * other.high;
    return {product, high.fma(other.low, low.fma(other.high, high.fma(other.high, -product)))};
  }
};

/// To 63 bits, since a power multiplies the error of its logarithm by up to 745.
Extended extendedLog(Number x) {
  auto [exponent, m] = normalize(x);
  // log(1 + m) = 2 atanh(s) = 2s + s^3 (2/3 + ...), with s = m / (2 + m).
  Number divisor = m + 2, inverse = x.like(1) / divisor, quotient = m * inverse;
  Number remainder = (-quotient).fma(m - (divisor - 2), (-quotient).fma(divisor, m));
  Extended s{quotient, remainder * inverse}, square = s * s;
  Extended twoThirds{x.like(2.0 / 3), x.like(0x1p-53 / 3)};
  Extended series =
      twoThirds + Extended{horner(square.high, atanhTailF64) * square.high, x.like(0)};
  return Extended{exponent * ln2High, exponent * ln2Low} + Extended{s.high * 2, s.low * 2} +
         square * s * series;
}

/// Only its last addition rounds much, so a power that an f64 can hold comes out exact.
Number extendedExp(Extended x) {
  // Computing a result that underflows is slow.
  Number vanishes = x.high < -746, overflows = x.high > 710;
  Number high = x.high.unless(vanishes | overflows, 0), isNegative = high < 0;
  // The shifts keep the power of 2 normal.
  double unshifted = roundingOffset(high) + exponentBias(high);
  Number offset = high.like(unshifted - 2).unless(isNegative, unshifted + 64);
  Number rounded = high.fma(std::numbers::log2e, offset), n = rounded - offset;
  Number r = n.fma(-ln2High, high), low = n.fma(-ln2Low, x.low);
  Number linear = r + 1, curved = horner(r, expm1F64) * (r * r);
  Number rest = (high.like(1) - linear + r) + low.fma(linear + curved, curved);
  Number result = (linear + rest) * (rounded.bits() << mantissaBits(high)).asFloat() *
                  high.like(4).unless(isNegative, 0x1p-64);
  return result.unless(vanishes, 0).unless(overflows, INFINITY);
}

/// For a >= 0.
Number positivePower(Number a, Number y) {
  if (a.element().isF32()) {
    Type wide = a.code->getF64Type();
    return exp(y.convert<arith::ExtFOp>(wide) * log(a.convert<arith::ExtFOp>(wide)))
        .convert<arith::TruncFOp>(a.element());
  }
  Extended logarithm = extendedLog(a);
  Number high = withLogarithmsLimits(logarithm.high, a), product = y * high;
  return extendedExp({product, y.fma(logarithm.low, y.fma(high, -product))});
}

} // namespace

Number pow(Number x, Number y) {
  auto isWhole = [](Number value) { return value.apply<math::TruncOp>().equals(value); };
  Number isInteger = isWhole(y), isOdd = isInteger & !isWhole(y * 0.5);
  Number magnitude = positivePower(x.abs(), y)
                         .unless(y.equals(0) | x.equals(1) | (x.equals(-1) & y.isInfinite()), 1);
  return magnitude.unless(isOdd, magnitude.withSignOf(x))
      .unless((x < 0) & (x > -INFINITY) & !isInteger, NAN);
}

Number cbrt(Number x) {
  // One step of Newton's method gives back the digits that the logarithm has lost.
  Number a = x.abs(), rough = exp2(log2(a) * (1.0 / 3));
  Number root = (a / (rough * rough) - rough).fma(1.0 / 3, rough);
  return root.withSignOf(x).unless(a.equals(0) | a.equals(INFINITY), x);
}

} // namespace mlir::ad::codegen::elementary
