// A Fourier transform of any length, for other back ends than ours. It has one pass for each prime
// factor of the length, whose cost grows with that factor.

#include "AD/Algorithms/Algorithms.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"

#include <numbers>

using namespace mlir;
using namespace mlir::ad;

using Predicate = arith::CmpIPredicate;

static Index toIndex(Scalar value) { return {value.getBuilder(), value.getValue()}; }

template <typename Op>
static Index apply(Procedure &p, Index a, Index b) {
  Value left = a.getValue();
  return {p.builder, p.builder.createOrFold<Op>(left, b.getValue())};
}

static Number convertParts(const Number &x, Type real) {
  auto convert = [&](Scalar part) -> Scalar {
    return {part.getBuilder(), convertElements(part.getBuilder(), part.getValue(), real)};
  };
  Scalar first = convert(x.real);
  return {first, convert(x.getImaginary())};
}

static Index findSmallestFactor(Procedure &p, Index n) {
  Variable factor(p, {p.builder, p.index(2).getValue()});
  auto leavesRest = [&] {
    return p.compare(Predicate::ne, apply<arith::RemUIOp>(p, n, toIndex(*factor)), p.index(0));
  };
  p.repeat(leavesRest(), [&] {
    factor.set({p.builder, (toIndex(*factor) + 1).getValue()});
    return leavesRest();
  });
  return toIndex(*factor);
}

// Stockham's form: `x` holds `count` interleaved transforms of length n / `count`, and each pass
// joins groups of them.
static void transform(Procedure &p, Array &x, bool isInverse) {
  ImplicitLocOpBuilder &b = p.builder;
  Index n = x.getRows();
  auto toReal = [&](Index i) -> Scalar {
    return {b, arith::SIToFPOp::create(b, b.getF64Type(), p.toInteger(i, b.getI64Type()).getValue())};
  };
  Array roots(p, n, x.getElement()), joined(p, n, x.getElement());
  roots.fill([&](Index k, Index) {
    Scalar share = toReal(k);
    Scalar angle = (isInverse ? 2 : -2) * std::numbers::pi * (share / toReal(n));
    Scalar cosine = angle.apply<math::CosOp>();
    return Number(cosine, angle.apply<math::SinOp>());
  });
  Variable count(p, {b, n.getValue()});
  auto hasSeveral = [&] { return p.compare(Predicate::ugt, toIndex(*count), p.index(1)); };
  p.repeat(hasSeveral(), [&] {
    Index before = toIndex(*count), radix = findSmallestFactor(p, before);
    Index after = apply<arith::DivUIOp>(p, before, radix);
    Index length = apply<arith::DivUIOp>(p, n, before);
    p.loop(length * radix, after, [&](Index k, Index t) {
      Index first = apply<arith::RemUIOp>(p, k, length) * before + t, turn = k * after;
      Number sum = sumTerms(p, x.getElement(), p.index(0), radix, [&](Index r) {
        Number root = roots(apply<arith::RemUIOp>(p, turn * r, n));
        return x(r * after + first) * root;
      });
      joined.set(turn + t, sum);
    });
    x.fill([&](Index i, Index) { return joined(i); });
    count.set({b, after.getValue()});
    return hasSeveral();
  });
}

Arrays ad::emitAlgorithm(Procedure &p, FftOp op, ArrayRef<Array> operands) {
  const Array &input = operands[0];
  Type wide = p.builder.getF64Type();
  Index n = op.getLength() ? Index(p.builder, getAsOpFoldResult(op.getLength())) : input.getRows();
  Array x(p, n, ComplexType::get(wide));
  x.fill([&](Index k, Index) {
    if (!op.getLength())
      return convertParts(input(k), wide);
    Index mirror = n - k;
    Number element = convertParts(input(k.min(mirror)), wide), mirrored = conj(element);
    element = where(p.compare(Predicate::sgt, k, mirror), mirrored, element);
    Index doubled = apply<arith::RemUIOp>(p, k * 2, n);
    return where(p.compare(Predicate::eq, doubled, p.index(0)), Number(element.real), element);
  });
  transform(p, x, op.getInverse());
  Index kept = isa<FloatType>(input.getElement()) ? (n + 1).ceilDiv(2) : n;
  Array output(p, kept, op.getType().getElementType());
  output.fill([&](Index k, Index) { return convertParts(x(k), output.getRealType()); });
  return {output};
}
