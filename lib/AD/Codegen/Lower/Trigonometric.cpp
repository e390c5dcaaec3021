// The circular functions of `Elementary.h`, and their inverses.

#include "Emit/Lanes.h"
#include "Lower/Approximation.h"
#include "Lower/Elementary.h"
#include "Lower/Polynomials.h"

#include <numbers>

namespace mlir::ad::codegen::elementary {
namespace {

using namespace polynomials;
using std::numbers::pi;

/// The sum of these is pi / 2.
std::array<double, 3> partsOfRightAngle(Number x) {
  return x.byWidth(std::array{1.5707963705062866, -4.371138828673793e-08, -1.7151245100058819e-15},
                   std::array{1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33});
}

/// `count` * pi / 2 - `angle`, for a count of 1 or 2.
Number rightAnglesLess(double count, Number angle) {
  auto [high, low, lowest] = partsOfRightAngle(angle);
  return angle.like(count * high) - (angle - count * low);
}

/// x = quadrant * pi / 2 + r, of which only the low bits of the integer `quadrant` are right.
struct Angle {
  Number quadrant, r;
};

Angle reduceAngle(Number x) {
  Number rounded = x.fma(2 / pi, roundingOffset(x)), n = rounded - roundingOffset(x), r = x;
  for (double part : partsOfRightAngle(x))
    r = n.fma(-part, r);
  return {rounded.bits(), r};
}

/// Calls the C library's `name`, or `name` + "f", once for each lane.
Number callLibm(StringRef name, Number x) {
  Code &code = *x.code;
  auto call = [&](Value scalar) -> Value {
    return code.make<func::CallOp>(name.str() + x.byWidth("f", ""), x.element(), scalar)
        .getResult(0);
  };
  auto type = dyn_cast<VectorType>(x.type());
  if (!type)
    return {code, call(x.value)};
  return {code, code.loop(0, type.getNumElements(), 1, x.value, [&](Size lane, ValueRange results) {
            Value position = code.integer(lane);
            Value result = call(code.make<LLVM::ExtractElementOp>(x.value, position));
            return Code::Values{code.make<LLVM::InsertElementOp>(results[0], result, position)};
          })[0]};
}

/// `result`, but the C library's function `name` where three parts of pi are too few.
Number withHugeAngles(Number result, Number x, StringRef name) {
  Number isHuge = x.abs() > x.byWidth(1e4, 1e9);
  Code &code = *x.code;
  return {code,
          code.choose(
              allLanes(code, (!isHuge).value), [&] { return Code::Values{result.value}; },
              [&] { return Code::Values{result.unless(isHuge, callLibm(name, x)).value}; })[0]};
}

/// sin(x + quarters * pi / 2)
Number sinAfter(Number x, int quarters) {
  auto [quadrant, r] = reduceAngle(x);
  quadrant = quadrant + quarters;
  Number z = r * r;
  Number sine = horner(z, sinF32, sinF64).fma(z * r, r),
         cosine = horner(z, cosF32, cosF64).fma(z, 1);
  Number sign = (quadrant & 2) << x.byWidth(30, 62);
  return (sine.unless((quadrant & 1).differs(0), cosine).bits() ^ sign).asFloat();
}

/// The arcsine of `a` up to 1/2, and above that half its arccosine.
Number reducedArcsine(Number a) {
  Number isSteep = a > 0.5, z = (a * a).unless(isSteep, a.fma(-0.5, 0.5));
  Number s = a.unless(isSteep, z.apply<math::SqrtOp>());
  return horner(z, asinF32, asinF64).fma(z * s, s);
}

/// For t from 0 to 1.
Number reducedArctangent(Number t) {
  Number z = t * t;
  return horner(z, atanF32, atanF64).fma(z * t, t).unless(t.equals(1), pi / 4);
}

} // namespace

Number sin(Number x) { return withHugeAngles(sinAfter(x, 0).unless(x.equals(0), x), x, "sin"); }
Number cos(Number x) { return withHugeAngles(sinAfter(x, 1), x, "cos"); }

Number tan(Number x) {
  auto [quadrant, r] = reduceAngle(x);
  // What the reduction rounded away. The slope of up to 2 would double it.
  Number n = quadrant.asFloat() - roundingOffset(x);
  auto [high, low, lowest] = partsOfRightAngle(x);
  Number lost = n.fma(-lowest, n.fma(-low, n.fma(-high, x) - r)), z = r * r;
  // Near a zero or a pole the difference above is itself rounded.
  lost = lost.unless(z < 0.0625, 0);
  Number tangent = horner(z, tanF32, tanF64).fma(z * r, lost.fma(z, lost)) + r;
  tangent = tangent.unless((quadrant & 1).differs(0), x.like(-1) / tangent);
  return withHugeAngles(tangent.unless(x.equals(0), x), x, "tan");
}

Number asin(Number x) {
  Number angle = reducedArcsine(x.abs());
  return angle.unless(x.abs() > 0.5, rightAnglesLess(1, angle + angle)).withSignOf(x);
}

Number acos(Number x) {
  Number angle = reducedArcsine(x.abs()), twice = angle + angle;
  return rightAnglesLess(1, angle.withSignOf(x))
      .unless(x > 0.5, twice)
      .unless(x < -0.5, rightAnglesLess(2, twice));
}

Number atan(Number x) {
  Number a = x.abs(), isSteep = a > 1;
  Number angle = reducedArctangent(a.unless(isSteep, x.like(1) / a));
  return angle.unless(isSteep, rightAnglesLess(1, angle)).withSignOf(x);
}

Number atan2(Number y, Number x) {
  Number rise = y.abs(), run = x.abs(), isSteep = rise > run;
  Number ratio = rise.unless(isSteep, run) / run.unless(isSteep, rise);
  // Two zeros and two infinities have no quotient.
  ratio = ratio.unless(rise.equals(run), x.like(1).unless(run.equals(0), 0));
  Number angle = reducedArctangent(ratio);
  angle = angle.unless(isSteep, rightAnglesLess(1, angle));
  return angle.unless(x.bits() < 0, rightAnglesLess(2, angle)).withSignOf(y);
}

} // namespace mlir::ad::codegen::elementary
