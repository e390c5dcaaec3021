#include "AD/Builders/Decay.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;
using namespace mlir::ad;

// Not `abs`: a select keeps every higher derivative at 0 right, since the slope is the same
// analytic function of both of its sides.
Scalar ad::createDecay(Scalar x) { return (2 * where(x < x.like(0), x, -x)).apply<math::ExpOp>(); }

Value ad::matchDecay(Operation *exponential) {
  auto product = exponential->getOperand(0).getDefiningOp<arith::MulFOp>();
  for (int side = 0; product && side < 2; ++side) {
    APFloat factor(0.0);
    auto select = product->getOperand(side).getDefiningOp<arith::SelectOp>();
    auto test = select ? select.getCondition().getDefiningOp<arith::CmpFOp>() : nullptr;
    if (test && matchPattern(product->getOperand(1 - side), m_ConstantFloat(&factor)) &&
        factor.isExactlyValue(2) && test.getPredicate() == arith::CmpFPredicate::OLT &&
        matchPattern(test.getRhs(), m_AnyZeroFloat()) && select.getTrueValue() == test.getLhs() &&
        matchPattern(select.getFalseValue(), m_Op<arith::NegFOp>(matchers::m_Val(test.getLhs()))))
      return test.getLhs();
  }
  return nullptr;
}
