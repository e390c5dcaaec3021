// Operators that emit ops, so that a scalar rule reads like its formula.

#ifndef AD_BUILDERS_SCALARS_H
#define AD_BUILDERS_SCALARS_H

#include "mlir/Dialect/Arith/IR/Arith.h"

namespace mlir::ad {

/// A real or complex number or a condition, or a vector of them.
class Scalar {
public:
  Scalar(ImplicitLocOpBuilder &builder, Value value) : builder(&builder), value(value) {}

  Value getValue() const { return value; }
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }
  bool isComplex() const { return isa<ComplexType>(value.getType()); }

  /// A constant of the same type.
  Scalar like(double constant) const;
  Scalar compare(arith::CmpFPredicate predicate, Scalar other) const;

  /// An op that infers its type from this and the other operands.
  template <typename Op, typename... Others>
  Scalar apply(Others... others) const {
    return {*builder, builder->createOrFold<Op>(value, others.getValue()...)};
  }

private:
  ImplicitLocOpBuilder *builder;
  Value value;
};

Scalar operator+(Scalar lhs, Scalar rhs);
Scalar operator-(Scalar lhs, Scalar rhs);
Scalar operator*(Scalar lhs, Scalar rhs);
Scalar operator/(Scalar lhs, Scalar rhs);
Scalar operator-(Scalar operand);
inline Scalar operator+(Scalar lhs, double rhs) { return lhs + lhs.like(rhs); }
inline Scalar operator-(Scalar lhs, double rhs) { return lhs - lhs.like(rhs); }
inline Scalar operator+(double lhs, Scalar rhs) { return rhs.like(lhs) + rhs; }
inline Scalar operator-(double lhs, Scalar rhs) { return rhs.like(lhs) - rhs; }
inline Scalar operator*(double lhs, Scalar rhs) { return rhs.like(lhs) * rhs; }
inline Scalar operator/(double lhs, Scalar rhs) { return rhs.like(lhs) / rhs; }

inline Scalar operator==(Scalar a, Scalar b) { return a.compare(arith::CmpFPredicate::OEQ, b); }
inline Scalar operator<(Scalar a, Scalar b) { return a.compare(arith::CmpFPredicate::OLT, b); }
inline Scalar operator>(Scalar a, Scalar b) { return a.compare(arith::CmpFPredicate::OGT, b); }
inline Scalar operator&(Scalar a, Scalar b) { return a.apply<arith::AndIOp>(b); }
inline Scalar operator|(Scalar a, Scalar b) { return a.apply<arith::OrIOp>(b); }

Scalar where(Scalar condition, Scalar ifTrue, Scalar ifFalse);
Scalar isZero(Scalar number);
Scalar abs(Scalar real);
Scalar re(Scalar complex);
Scalar im(Scalar complex);
Scalar makeComplex(Scalar real, Scalar imaginary);

/// A linear value: a tangent or a cotangent. It may be null, for zero, and then emits nothing.
class Tangent {
public:
  Tangent(ImplicitLocOpBuilder &builder, Value value) : builder(&builder), value(value) {}

  Value getValue() const { return value; }
  ImplicitLocOpBuilder &getBuilder() const { return *builder; }

  /// Applies a linear function.
  Tangent map(function_ref<Scalar(Scalar)> function) const {
    return {*builder, value ? function({*builder, value}).getValue() : nullptr};
  }

private:
  ImplicitLocOpBuilder *builder;
  Value value;
};

Tangent operator+(Tangent lhs, Tangent rhs);
Tangent operator-(Tangent lhs, Tangent rhs);
Tangent operator-(Tangent operand);

/// These have the strong zero.
Tangent operator*(Tangent tangent, Scalar coefficient);
Tangent operator/(Tangent tangent, Scalar divisor);
Tangent operator*(Tangent tangent, double coefficient);

/// Makes a pole of a slope that is infinite or NaN where `isMet`, since only a division by 0 counts
/// as one. `vanishing` is an operand of the op that is 0 there.
Tangent markPole(Tangent tangent, Scalar isMet, Scalar vanishing);

Tangent where(Scalar condition, Tangent ifTrue, Tangent ifFalse);
/// The tangent where the condition holds, and zero elsewhere.
Tangent where(Scalar condition, Tangent tangent);
Tangent re(Tangent complex);
Tangent im(Tangent complex);
Tangent makeComplex(Tangent real, Tangent imaginary);
Tangent convert(Tangent tangent, Type element);

} // namespace mlir::ad

#endif // AD_BUILDERS_SCALARS_H
