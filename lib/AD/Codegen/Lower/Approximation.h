// What the elementary functions are built from.

#ifndef AD_CODEGEN_LOWER_APPROXIMATION_H
#define AD_CODEGEN_LOWER_APPROXIMATION_H

#include "Emit/Number.h"

namespace mlir::ad::codegen::elementary {

inline Number horner(Number x, ArrayRef<double> coefficients) {
  Number sum = x.like(coefficients.front());
  for (double coefficient : coefficients.drop_front())
    sum = sum.fma(x, coefficient);
  return sum;
}

inline Number horner(Number x, ArrayRef<double> f32, ArrayRef<double> f64) {
  return horner(x, x.byWidth(f32, f64));
}

inline int mantissaBits(Number x) { return x.byWidth(23, 52); }
inline int exponentBias(Number x) { return x.byWidth(127, 1023); }

/// Adding this rounds to an integer, which is then in the low bits.
inline double roundingOffset(Number x) { return std::ldexp(1.5, mantissaBits(x)); }

/// These keep a NaN.
inline Number atMost(Number x, double limit) { return x.unless(x > limit, limit); }
inline Number atLeast(Number x, double limit) { return x.unless(x < limit, limit); }

/// x = 2^exponent * (1 + m), where 1 + m is between the roots of 1/2 and of 2.
struct Normalized {
  Number exponent, m;
};
/// For finite x > 0.
Normalized normalize(Number x, bool mayBeSubnormal = true);
/// `result`, or what the logarithm of `x` is where that is not finite.
Number withLogarithmsLimits(Number result, Number x);

} // namespace mlir::ad::codegen::elementary

#endif // AD_CODEGEN_LOWER_APPROXIMATION_H
