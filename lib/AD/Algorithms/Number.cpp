#include "AD/Algorithms/Number.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

Number Number::split(Scalar value) { return value.isComplex() ? Number(re(value), im(value)) : value; }

Value Number::join(Type type) const {
  return (isa<ComplexType>(type) ? makeComplex(real, getImaginary()) : real).getValue();
}

static Number mapParts(const Number &a, function_ref<Scalar(Scalar)> function) {
  Scalar real = function(a.real);
  return a.imaginary ? Number(real, function(*a.imaginary)) : real;
}

Number ad::operator+(const Number &a, const Number &b) {
  Scalar real = a.real + b.real;
  if (a.imaginary && b.imaginary)
    return {real, *a.imaginary + *b.imaginary};
  return {real, a.imaginary ? a.imaginary : b.imaginary};
}

Number ad::operator-(const Number &a, const Number &b) {
  Scalar real = a.real - b.real;
  return {real, b.imaginary ? a.getImaginary() - *b.imaginary : a.imaginary};
}

Number ad::operator-(const Number &a) {
  return mapParts(a, [](Scalar part) { return -part; });
}

Number ad::operator*(const Number &a, const Number &b) {
  Number product = mapParts(a, [&](Scalar part) { return part * b.real; });
  if (!b.imaginary)
    return product;
  Number turned = mapParts(a, [&](Scalar part) { return part * *b.imaginary; });
  return product + Number(-turned.getImaginary(), turned.real);
}

Number ad::operator/(const Number &a, const Number &b) {
  if (!b.imaginary)
    return mapParts(a, [&](Scalar part) { return part / b.real; });
  Scalar scale = roundDownToPowerOfTwo(max(abs(b.real), abs(*b.imaginary)));
  Number scaled = b / scale;
  return a / scale * conj(scaled) / getSquaredModulus(scaled);
}

Number ad::conj(const Number &a) { return a.imaginary ? Number(a.real, -*a.imaginary) : a; }

Number ad::where(Scalar condition, const Number &ifTrue, const Number &ifFalse) {
  Scalar real = where(condition, ifTrue.real, ifFalse.real);
  if (!ifTrue.imaginary && !ifFalse.imaginary)
    return real;
  Scalar imaginary = ifTrue.getImaginary();
  return {real, where(condition, imaginary, ifFalse.getImaginary())};
}

Scalar ad::getSquaredModulus(const Number &a) {
  Number squares = mapParts(a, [](Scalar part) { return part * part; });
  return squares.imaginary ? squares.real + *squares.imaginary : squares.real;
}

Scalar ad::getMagnitude(const Number &a) {
  Number magnitudes = mapParts(a, [](Scalar part) { return abs(part); });
  return magnitudes.imaginary ? magnitudes.real + *magnitudes.imaginary : magnitudes.real;
}

static Scalar holdsForParts(const Number &a, function_ref<Scalar(Scalar)> test) {
  Scalar holds = test(a.real);
  return a.imaginary ? holds & test(*a.imaginary) : holds;
}

Scalar ad::isZero(const Number &a) {
  return holdsForParts(a, [](Scalar part) { return isZero(part); });
}

Scalar ad::isFinite(const Number &a) {
  return holdsForParts(a, [](Scalar part) {
    Scalar magnitude = abs(part);
    return magnitude < part.like(INFINITY);
  });
}

Number ad::avoidZero(const Number &a) {
  Scalar vanishes = isZero(a);
  return {where(vanishes, a.real.like(1), a.real), a.imaginary};
}

Scalar ad::operator!(Scalar condition) { return condition.apply<arith::XOrIOp>(condition.like(-1)); }
Scalar ad::sqrt(Scalar real) { return real.apply<math::SqrtOp>(); }
Scalar ad::max(Scalar a, Scalar b) { return where(a > b, a, b); }

static const llvm::fltSemantics &getSemantics(Scalar real) {
  return cast<FloatType>(real.getValue().getType()).getFloatSemantics();
}

Scalar ad::roundDownToPowerOfTwo(Scalar magnitude) {
  ImplicitLocOpBuilder &b = magnitude.getBuilder();
  Type type = magnitude.getValue().getType();
  Type word = b.getIntegerType(type.getIntOrFloatBitWidth());
  auto getBits = [&](Scalar real) -> Scalar {
    return {b, b.createOrFold<arith::BitcastOp>(word, real.getValue())};
  };
  // An infinity has just the bits of the exponent.
  Scalar bits = getBits(magnitude);
  bits = bits & getBits(magnitude.like(INFINITY));
  Scalar power(b, arith::BitcastOp::create(b, type, bits.getValue()));
  return max(power, power.like(std::ldexp(1, APFloat::semanticsMinExponent(getSemantics(power)))));
}

Scalar ad::getEpsilon(Scalar like) {
  return like.like(std::ldexp(1, 1 - int(APFloat::semanticsPrecision(getSemantics(like)))));
}
