#include "AD/Analysis/Signs.h"

#include "AD/Analysis/Constants.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <cmath>

using namespace mlir;
using namespace mlir::ad;

bool ad::onlyMoves(Operation *op) {
  if (op->getNumRegions() > 0)
    return op->getNumResults() > 0 && isa<linalg::LinalgOp, scf::ForOp, scf::ForallOp, scf::IfOp,
                                          scf::IndexSwitchOp, scf::WhileOp>(op);
  if (isa_and_present<tensor::TensorDialect>(op->getDialect()))
    return !isa<tensor::BitcastOp>(op);
  return isa<arith::ExtFOp, arith::TruncFOp, SizedOp, BarrierOp>(op);
}

static Signs negate(Signs signs) {
  return (signs & kZero) | (signs & kNegative ? kPositive : 0) |
         (signs & kPositive ? kNegative : 0);
}

static Signs magnitude(Signs signs) { return (signs | negate(signs)) & ~kNegative; }

/// Joins what `combine` gives for each pair of single signs.
static Signs combineEach(Signs lhs, Signs rhs, function_ref<Signs(Signs, Signs)> combine) {
  Signs all = 0;
  for (Signs a : {kNegative, kZero, kPositive})
    for (Signs b : {kNegative, kZero, kPositive})
      if ((lhs & a) && (rhs & b))
        all |= combine(a, b);
  return all;
}

static Signs add(Signs a, Signs b) { return a == kZero ? b : b == kZero || a == b ? a : kAnySign; }

static Signs multiply(Signs a, Signs b) {
  return a == kZero || b == kZero ? kZero : a == b ? kPositive : kNegative;
}

static Signs divide(Signs a, Signs b) { return b == kZero ? kAnySign : multiply(a, b); }

static Signs getSignsOfConstant(Value constant) {
  auto number = dyn_cast_if_present<FloatAttr>(getSplatConstant(constant));
  if (!number)
    return kAnySign;
  return number.getValue().isZero()       ? kZero
         : number.getValue().isNegative() ? kNegative
                                          : kPositive;
}

/// A structured op may read one element through two arguments.
static bool areSame(Value a, Value b) {
  auto first = dyn_cast<BlockArgument>(a), second = dyn_cast<BlockArgument>(b);
  auto op = dyn_cast<linalg::LinalgOp>(a.getParentBlock()->getParentOp());
  if (!op || !first || !second || first.getOwner() != second.getOwner())
    return a == b;
  OpOperand *lhs = op.getMatchingOpOperand(first), *rhs = op.getMatchingOpOperand(second);
  return a == b || (op.isDpsInput(lhs) && op.isDpsInput(rhs) && lhs->get() == rhs->get() &&
                    op.getMatchingIndexingMap(lhs) == op.getMatchingIndexingMap(rhs));
}

/// Knows that `x` and `abs(x)` are not 0 where `abs(x)` exceeds a constant that is not negative.
static Signs getSignsOfSelect(arith::SelectOp op, function_ref<Signs(Value)> getSigns) {
  auto withoutAbs = [](Value value) {
    auto abs = value.getDefiningOp<math::AbsFOp>();
    return abs ? abs.getOperand() : value;
  };
  Signs taken = getSigns(op.getTrueValue());
  if (auto test = op.getCondition().getDefiningOp<arith::CmpFOp>();
      test && test.getPredicate() == arith::CmpFPredicate::OGT &&
      !(getSignsOfConstant(test.getRhs()) & kNegative) &&
      withoutAbs(test.getLhs()) == withoutAbs(op.getTrueValue()))
    taken &= ~kZero;
  return taken | getSigns(op.getFalseValue());
}

Signs ad::computeSigns(Operation *op, function_ref<Signs(Value)> getSigns) {
  auto first = [&] { return getSigns(op->getOperand(0)); };
  auto second = [&] { return getSigns(op->getOperand(1)); };
  if (isa<ComplexType>(getElementTypeOrSelf(op->getResult(0))))
    return kAnySign;
  return llvm::TypeSwitch<Operation *, Signs>(op)
      .Case([](arith::ConstantOp constant) { return getSignsOfConstant(constant); })
      .Case([&](arith::SelectOp select) { return getSignsOfSelect(select, getSigns); })
      .Case([&](arith::NegFOp) { return negate(first()); })
      .Case([&](math::AbsFOp) { return magnitude(first()); })
      .Case([&](arith::AddFOp) { return combineEach(first(), second(), add); })
      .Case([&](arith::SubFOp) { return combineEach(first(), negate(second()), add); })
      .Case([&](arith::DivFOp) { return combineEach(first(), second(), divide); })
      .Case([&](ScaleOp scale) {
        return combineEach(first(), second(), scale.getDivide() ? divide : multiply);
      })
      .Case([&](arith::MulFOp product) {
        return areSame(product.getLhs(), product.getRhs())
                   ? magnitude(first())
                   : combineEach(first(), second(), multiply);
      })
      // The bits ascend with the signs.
      .Case<arith::MaximumFOp, arith::MaxNumFOp>([&](auto) {
        return combineEach(first(), second(), [](Signs a, Signs b) { return std::max(a, b); });
      })
      .Case<arith::MinimumFOp, arith::MinNumFOp>([&](auto) {
        return combineEach(first(), second(), [](Signs a, Signs b) { return std::min(a, b); });
      })
      .Case<math::PowFOp, math::FPowIOp>([&](auto) {
        bool isEven = std::fmod(getConstantExponent(op).value_or(1), 2) == 0;
        return isEven || !(first() & kNegative) ? Signs(magnitude(first()) | kPositive) : kAnySign;
      })
      .Case<math::ExpOp, math::Exp2Op, math::CoshOp, math::ErfcOp>([](auto) { return kPositive; })
      .Case<math::SqrtOp, math::RsqrtOp>([&](auto) { return magnitude(first()); })
      .Case<math::AsinhOp, math::AtanOp, math::CbrtOp, math::ErfOp, math::ExpM1Op, math::Log1pOp,
            math::SinhOp, math::TanhOp, SignOp, StopGradientOp>([&](auto) { return first(); })
      .Default(kAnySign);
}
