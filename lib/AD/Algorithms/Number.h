// Real and complex numbers in real arithmetic, so that one algorithm serves both.

#ifndef AD_ALGORITHMS_NUMBER_H
#define AD_ALGORITHMS_NUMBER_H

#include "AD/Builders/Scalars.h"

namespace mlir::ad {

class Number {
public:
  Number(Scalar real, std::optional<Scalar> imaginary = std::nullopt)
      : real(real), imaginary(imaginary) {}
  /// The parts of a value that may be complex.
  static Number split(Scalar value);
  Value join(Type type) const;

  Scalar getImaginary() const { return imaginary.value_or(real.like(0)); }

  Scalar real;
  /// Absent where it is known to be 0.
  std::optional<Scalar> imaginary;
};

Number operator+(const Number &a, const Number &b);
Number operator-(const Number &a, const Number &b);
Number operator*(const Number &a, const Number &b);
/// Squares neither operand, so it holds over the whole range.
Number operator/(const Number &a, const Number &b);
Number operator-(const Number &a);
Number conj(const Number &a);
Number where(Scalar condition, const Number &ifTrue, const Number &ifFalse);

Scalar getSquaredModulus(const Number &a);
/// The sum of the magnitudes of the parts. LAPACK chooses pivots by it.
Scalar getMagnitude(const Number &a);
Scalar isZero(const Number &a);
Scalar isFinite(const Number &a);
/// 1 in the place of 0, for a divisor whose quotient is then not used.
Number avoidZero(const Number &a);

Scalar operator!(Scalar condition);
Scalar sqrt(Scalar real);
Scalar max(Scalar a, Scalar b);
/// The largest power of 2 that is at most a magnitude, or else the smallest normal number.
Scalar roundDownToPowerOfTwo(Scalar magnitude);
/// The gap between 1 and the next number of the same type.
Scalar getEpsilon(Scalar like);

} // namespace mlir::ad

#endif // AD_ALGORITHMS_NUMBER_H
