// `ad.fft` is linear, and its complex form is its own transpose.

#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Matrices.h"
#include "AD/Rules/Registration.h"

using namespace mlir;
using namespace mlir::ad;

/// Conjugates half a spectrum, and multiplies the frequencies that stand for two by `weight`.
static Value conjugateAndWeigh(ImplicitLocOpBuilder &b, Value spectrum, OpFoldResult length,
                               double weight) {
  Sizes sizes = getSizes(b, spectrum);
  GenericBuilder nest(b, sizes);
  Scalar x(b, nest.read(spectrum, nest.getIdentity()));
  Value doubled = (Index(b, nest.getIndex(sizes.size() - 1)) * 2).getValue();
  auto equals = [&](Index other) -> Scalar {
    return {b, arith::CmpIOp::create(b, arith::CmpIPredicate::eq, doubled, other.getValue())};
  };
  Scalar isSingle = equals({b, int64_t{0}});
  isSingle = isSingle | equals({b, length});
  auto weigh = [&](Scalar part) { return where(isSingle, part, weight * part); };
  Scalar real = weigh(re(x));
  return nest.collect(makeComplex(real, weigh(-im(x))).getValue());
}

// With the frequencies between 0 and n/2 counted twice by W, the inverse real transform is
// Re(Fᴴ W x). So the real transform has the transpose Re(F y) = inverse(W⁻¹ conj(y)), and the
// inverse has W conj(F y).
static LogicalResult transposeFft(FftOp op, TransposeBuilder &b) {
  Value cotangent = b.getCotangent(op), length, result;
  RankedTensorType type = op.getInput().getType();
  if (isa<FloatType>(type.getElementType())) {
    length = Index(b, b.getSizes(op.getInput()).back()).getValue();
    cotangent = conjugateAndWeigh(b, cotangent, getAsOpFoldResult(length), 0.5);
  }
  bool isInverse = length || (op.getInverse() && !op.getLength());
  result = FftOp::create(b, type, cotangent, length, op.getAxes(), isInverse);
  if (op.getLength())
    result = conjugateAndWeigh(b, result, b.lookup(op.getLength()), 2);
  b.addCotangent(op.getInput(), castTo(b, result, type));
  return success();
}

static LogicalResult batchFft(FftOp op, BatchBuilder &b) {
  return op.getLength() && b.isBatched(op.getLength()) ? failure() : batchAlgorithm(op, b);
}

void ad::attachFourierRules(MLIRContext *context) {
  attachTo<applyToTangents, FftOp>(context);
  attachLinearRule<transposeFft>(context);
  attachRule<batchFft>(context);
}
