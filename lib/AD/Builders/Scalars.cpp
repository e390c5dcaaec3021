#include "AD/Builders/Scalars.h"

#include "AD/Analysis/Constants.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::ad {

Scalar Scalar::like(double constant) const {
  return {*builder, createConstant(*builder, value.getType(), constant)};
}

Scalar Scalar::compare(arith::CmpFPredicate predicate, Scalar other) const {
  return {*builder, builder->createOrFold<arith::CmpFOp>(predicate, value, other.value)};
}

template <typename RealOp, typename ComplexOp, typename... Others>
static Scalar applyEither(Scalar first, Others... others) {
  return first.isComplex() ? first.apply<ComplexOp>(others...) : first.apply<RealOp>(others...);
}

Scalar operator+(Scalar a, Scalar b) { return applyEither<arith::AddFOp, complex::AddOp>(a, b); }
Scalar operator-(Scalar a, Scalar b) { return applyEither<arith::SubFOp, complex::SubOp>(a, b); }
Scalar operator*(Scalar a, Scalar b) { return applyEither<arith::MulFOp, complex::MulOp>(a, b); }
Scalar operator/(Scalar a, Scalar b) { return applyEither<arith::DivFOp, complex::DivOp>(a, b); }
Scalar operator-(Scalar a) { return applyEither<arith::NegFOp, complex::NegOp>(a); }

Scalar where(Scalar condition, Scalar ifTrue, Scalar ifFalse) {
  return condition.apply<arith::SelectOp>(ifTrue, ifFalse);
}

Scalar isZero(Scalar number) {
  return number.isComplex() ? number.apply<complex::EqualOp>(number.like(0))
                            : number == number.like(0);
}

Scalar abs(Scalar real) { return real.apply<math::AbsFOp>(); }
Scalar re(Scalar complex) { return complex.apply<complex::ReOp>(); }
Scalar im(Scalar complex) { return complex.apply<complex::ImOp>(); }

Scalar makeComplex(Scalar real, Scalar imaginary) {
  ImplicitLocOpBuilder &b = real.getBuilder();
  return {b, complex::CreateOp::create(b, ComplexType::get(real.getValue().getType()),
                                       real.getValue(), imaginary.getValue())};
}

Tangent operator+(Tangent lhs, Tangent rhs) {
  return {lhs.getBuilder(), createSum(lhs.getBuilder(), lhs.getValue(), rhs.getValue())};
}

Tangent operator-(Tangent operand) {
  return operand.map([](Scalar x) { return -x; });
}

Tangent operator-(Tangent lhs, Tangent rhs) {
  if (!lhs.getValue() || !rhs.getValue())
    return lhs + -rhs;
  return rhs.map([&](Scalar x) { return Scalar(lhs.getBuilder(), lhs.getValue()) - x; });
}

static Tangent scale(Tangent tangent, Scalar coefficient, bool divides) {
  ImplicitLocOpBuilder &b = tangent.getBuilder();
  if (auto constant = dyn_cast_if_present<FloatAttr>(getSplatConstant(coefficient.getValue()))) {
    if (divides ? constant.getValue().isInfinity() : constant.getValue().isZero())
      return {b, nullptr};
    if (constant.getValue().isFiniteNonZero())
      return tangent.map([&](Scalar t) { return divides ? t / coefficient : t * coefficient; });
  }
  return tangent.map([&](Scalar t) -> Scalar {
    return {b, ScaleOp::create(b, t.getValue(), coefficient.getValue(), divides)};
  });
}

Tangent operator*(Tangent tangent, Scalar coefficient) {
  if (!coefficient.isComplex() || !tangent.getValue())
    return scale(tangent, coefficient, false);
  Tangent x = re(tangent), y = im(tangent);
  Scalar u = re(coefficient), v = im(coefficient);
  Tangent real = x * u - y * v;
  return makeComplex(real, x * v + y * u);
}

Tangent operator/(Tangent tangent, Scalar divisor) {
  if (!divisor.isComplex())
    return scale(tangent, divisor, true);
  return markPole(tangent * (1 / divisor), isZero(divisor), re(divisor));
}

Tangent markPole(Tangent tangent, Scalar isMet, Scalar vanishing) {
  if (!tangent.getValue())
    return tangent;
  // The sum turns -0 into 0, which keeps the sign of the slope.
  Scalar divisor = where(isMet, vanishing + 0.0, vanishing.like(1));
  if (isa<ComplexType>(tangent.getValue().getType()))
    return makeComplex(re(tangent) / divisor, im(tangent) / divisor);
  return tangent / divisor;
}

Tangent operator*(Tangent tangent, double coefficient) {
  if (!tangent.getValue())
    return tangent;
  return tangent * Scalar(tangent.getBuilder(), tangent.getValue()).like(coefficient);
}

/// Applies a linear function of two values of one type.
static Tangent combine(Tangent first, Tangent second,
                       function_ref<Scalar(Scalar, Scalar)> function) {
  ImplicitLocOpBuilder &b = first.getBuilder();
  Value some = first.getValue() ? first.getValue() : second.getValue();
  if (!some)
    return first;
  auto orZero = [&](Tangent t) {
    return t.getValue() ? Scalar(b, t.getValue()) : Scalar(b, some).like(0);
  };
  return {b, function(orZero(first), orZero(second)).getValue()};
}

Tangent where(Scalar condition, Tangent ifTrue, Tangent ifFalse) {
  // A select that folds to its zero would leave a constant where a linear value must be.
  if (auto known = dyn_cast_if_present<IntegerAttr>(getSplatConstant(condition.getValue())))
    return known.getValue().isZero() ? ifFalse : ifTrue;
  ImplicitLocOpBuilder &b = condition.getBuilder();
  return combine(ifTrue, ifFalse, [&](Scalar x, Scalar y) -> Scalar {
    return {b, arith::SelectOp::create(b, condition.getValue(), x.getValue(), y.getValue())};
  });
}

Tangent where(Scalar condition, Tangent tangent) {
  return where(condition, tangent, {tangent.getBuilder(), nullptr});
}

/// One part of a complex tangent, which is null where it was made of a zero.
static Tangent getPart(Tangent complex, Scalar (*part)(Scalar)) {
  Tangent result = complex.map(part);
  bool isConstant = result.getValue() && matchPattern(result.getValue(), m_AnyZeroFloat());
  return isConstant ? Tangent(complex.getBuilder(), nullptr) : result;
}

Tangent re(Tangent complex) { return getPart(complex, re); }
Tangent im(Tangent complex) { return getPart(complex, im); }

Tangent makeComplex(Tangent real, Tangent imaginary) {
  return combine(real, imaginary, [](Scalar x, Scalar y) { return makeComplex(x, y); });
}

Tangent convert(Tangent tangent, Type element) {
  ImplicitLocOpBuilder &b = tangent.getBuilder();
  return {b, tangent.getValue() ? convertElements(b, tangent.getValue(), element) : nullptr};
}

} // namespace mlir::ad
