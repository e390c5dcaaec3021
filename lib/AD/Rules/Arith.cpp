// The rules of `arith`, and of the ops of other dialects that have the same formulas.

#include "AD/Analysis/Products.h"
#include "AD/Builders/Scalars.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;
using arith::CmpFPredicate;

/// The loser's share is selected away, so that an infinite tangent of it does no harm.
static LogicalResult differentiateExtremum(Operation *op, JvpBuilder &b) {
  b.copy(op);
  Value lhs = op->getOperand(0), rhs = op->getOperand(1);
  bool isMax = isa<arith::MaximumFOp, arith::MaxNumFOp>(op);
  auto getShare = [&](Value own, Value rival, TieRule winsTiesUnder) {
    Scalar x = getPrimal(b, own), other = getPrimal(b, rival);
    bool isSplit = b.getTieRule() == TieRule::Split;
    bool takesTies = isSplit || b.getTieRule() == winsTiesUnder;
    CmpFPredicate beats = takesTies ? CmpFPredicate::OGE : CmpFPredicate::OGT;
    Scalar wins = isMax ? x.compare(beats, other) : other.compare(beats, x);
    if (isa<arith::MaxNumFOp, arith::MinNumFOp>(op))
      wins = wins | (other.compare(CmpFPredicate::UNO, other) & (x == x));
    Tangent share = getTangent(b, own);
    if (isSplit)
      share = share.map([&](Scalar t) { return t * where(x == other, x.like(0.5), x.like(1)); });
    return where(wins, share);
  };
  Tangent first = getShare(lhs, rhs, TieRule::First);
  b.setTangent(op->getResult(0), (first + getShare(rhs, lhs, TieRule::Last)).getValue());
  return success();
}

static LogicalResult differentiateSelect(arith::SelectOp op, JvpBuilder &b) {
  b.copy(op);
  b.setTangent(op, where(getPrimal(b, op.getCondition()), getTangent(b, op.getTrueValue()),
                         getTangent(b, op.getFalseValue()))
                       .getValue());
  return success();
}

static LogicalResult transposeSelect(arith::SelectOp op, TransposeBuilder &b) {
  Scalar condition = getPrimal(b, op.getCondition());
  Tangent dy = getCotangent(b, op), zero(b, nullptr);
  addIfLinear(b, op.getTrueValue(), [&] { return where(condition, dy, zero); });
  addIfLinear(b, op.getFalseValue(), [&] { return where(condition, zero, dy); });
  return success();
}

static LogicalResult transposeSum(Operation *op, TransposeBuilder &b) {
  Tangent dy = getCotangent(b, op->getResult(0));
  bool negatesLast = isa<arith::SubFOp, arith::NegFOp, complex::SubOp, complex::NegOp>(op);
  for (OpOperand &term : op->getOpOperands())
    addIfLinear(b, term.get(), [&] {
      return negatesLast && term.getOperandNumber() + 1 == op->getNumOperands() ? -dy : dy;
    });
  return success();
}

static void checkProduct(Operation *op, LinearityCheck &check) {
  if (!isQuotient(op))
    return check.requireFactors(op->getOperand(0), op->getOperand(1));
  check.requireResidual(op->getOperand(1));
  check.requireTerms(op->getOperand(0));
}

/// The same op, with the cotangent in place of the linear factor.
static LogicalResult transposeProduct(Operation *op, TransposeBuilder &b) {
  Value lhs = op->getOperand(0), rhs = op->getOperand(1), dy = b.getCotangent(op->getResult(0));
  if (b.isLinear(lhs))
    b.addCotangent(lhs, b.copyWith(op, {dy, b.lookup(rhs)})->getResult(0));
  else
    b.addCotangent(rhs, b.copyWith(op, {b.lookup(lhs), dy})->getResult(0));
  return success();
}

static Tangent productRule(Scalar a, Scalar b, Scalar, Tangent da, Tangent db) {
  return da * b + db * a;
}

// Not -a / (b * b): the square overflows for large b. This form also divides only once.
static Tangent quotientRule(Scalar, Scalar b, Scalar y, Tangent da, Tangent db) {
  return (da - db * y) / b;
}

static Tangent markExact(Tangent product) {
  if (Operation *op = product.getValue() ? product.getValue().getDefiningOp<ScaleOp>() : nullptr)
    op->setDiscardableAttr(ADDialect::kExactZeroAttrName, UnitAttr::get(op->getContext()));
  return product;
}

// The first operand of `ad.scale` is the tangent of an inner derivative, whose zeros count as
// exact: a mask makes most of them. If a pole made one, the other term meets that pole and gives
// NaN.
static LogicalResult differentiateScale(ScaleOp op, JvpBuilder &b) {
  using S = Scalar;
  using T = Tangent;
  BinaryFormula formula = [](S t, S c, S, T dt, T dc) { return dt * c + markExact(dc * t); };
  if (op->hasAttr(ADDialect::kExactZeroAttrName))
    formula = [](S t, S c, S, T dt, T dc) { return markExact(dt * c) + markExact(dc * t); };
  if (op.getDivide())
    formula = [](S, S c, S y, T dt, T dc) { return (dt - markExact(dc * y)) / c; };
  return applyFormula(op, b, formula, /*isExact=*/false);
}

static LogicalResult differentiateProduct(Operation *op, JvpBuilder &b) {
  return applyFormula(op, b, isQuotient(op) ? quotientRule : productRule, /*isExact=*/false);
}

static LogicalResult transposeConversion(Operation *op, TransposeBuilder &b) {
  Value input = op->getOperand(0);
  addIfLinear(b, input, [&] {
    return convert(getCotangent(b, op->getResult(0)), getElementTypeOrSelf(input));
  });
  return success();
}

void ad::attachArithRules(MLIRContext *context) {
  using namespace arith;
  auto sum = [](Scalar, Scalar, Scalar, Tangent da, Tangent db) { return da + db; };
  auto difference = [](Scalar, Scalar, Scalar, Tangent da, Tangent db) { return da - db; };
  auto negation = [](Scalar, Scalar, Tangent dx) { return -dx; };
  auto identity = [](Scalar, Scalar, Tangent dx) { return dx; };
  attachExactFormula<AddFOp>(context, sum);
  attachExactFormula<SubFOp>(context, difference);
  attachExactFormula<NegFOp>(context, negation);
  attachExactFormula<complex::AddOp>(context, sum);
  attachExactFormula<complex::SubOp>(context, difference);
  attachExactFormula<complex::NegOp>(context, negation);
  attachToOps<transposeSum, requireLinearOperands, AddFOp, SubFOp, NegFOp, complex::AddOp,
              complex::SubOp, complex::NegOp>(context);

  attachRule<differentiateScale>(context);
  attachTo<differentiateProduct, MulFOp, DivFOp, complex::MulOp, complex::DivOp>(context);
  attachToOps<transposeProduct, checkProduct, MulFOp, DivFOp, ScaleOp, complex::MulOp,
              complex::DivOp>(context);

  attachExactFormula<ExtFOp>(context, identity);
  attachExactFormula<TruncFOp>(context, identity);
  attachToOps<transposeConversion, requireLinearOperands, ExtFOp, TruncFOp>(context);

  // Not trunc(a / b), which is off by one where the quotient rounds up to a whole number.
  attachFormula<RemFOp>(context, [](Scalar a, Scalar b, Scalar y, Tangent da, Tangent db) {
    return da - db * ((a - y) / b).apply<math::RoundOp>();
  });
  attachTo<differentiateExtremum, MaximumFOp, MinimumFOp, MaxNumFOp, MinNumFOp>(context);
  attachRule<differentiateSelect>(context);
  attachLinearRule<transposeSelect>(context);

  attachTo<addControlFlows, CmpFOp, FPToSIOp, FPToUIOp>(context);
  attachTo<addBitFlows, BitcastOp>(context);
}
