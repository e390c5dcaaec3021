#include "AD/Transforms/Guards.h"

#include "AD/Builders/Generic.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Scalars.h"
#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

/// An i1 that says whether any element of a value is NaN.
static Scalar hasNaN(ImplicitLocOpBuilder &b, Value value) {
  value = toStorage(b, value);
  if (auto tensor = dyn_cast<RankedTensorType>(value.getType())) {
    // A sum is what every back end does best.
    auto complex = dyn_cast<ComplexType>(tensor.getElementType());
    Type type = getAccumulatorType(complex ? complex.getElementType() : tensor.getElementType());
    GenericBuilder nest(b, getSizes(b, value));
    AffineMap all = nest.getIdentity();
    Scalar one(b, createConstant(b, type, 1));
    Value count =
        nest.accumulate(where(hasNaN(b, nest.read(value, all)), one, one.like(0)).getValue(),
                        {nullptr, getTensorType({}, type), {}}, all.getSubMap({}));
    Scalar total(b, tensor::ExtractOp::create(b, count, ValueRange()));
    return total > total.like(0);
  }
  Scalar number(b, value);
  if (number.isComplex())
    return hasNaN(b, re(number).getValue()) | hasNaN(b, im(number).getValue());
  Value isNaN = number.compare(arith::CmpFPredicate::UNO, number).getValue();
  if (auto vector = dyn_cast<VectorType>(isNaN.getType())) {
    isNaN = vector::ShapeCastOp::create(b, VectorType::get(vector.getNumElements(), b.getI1Type()),
                                        isNaN);
    isNaN = vector::ReductionOp::create(b, vector::CombiningKind::OR, isNaN);
  }
  return {b, isNaN};
}

static void lowerRetry(NeedsRetryOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Scalar any(b, createConstant(b, b.getI1Type(), 0));
  for (Value value : op.getValues())
    any = any | hasNaN(b, value);
  replaceOp(op, any.getValue());
}

/// For another compiler the tensors share one flag, since reading each may mean a wait for a
/// device. It is an integer, whose reduction may be reordered.
static void lowerRetryToFlag(NeedsRetryOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Scalar any(b, createConstant(b, b.getI1Type(), 0));
  Type type = b.getI32Type();
  Value flag;
  for (Value value : op.getValues()) {
    value = toStorage(b, value);
    if (!isa<RankedTensorType>(value.getType())) {
      any = any | hasNaN(b, value);
      continue;
    }
    flag = flag ? flag : createZero(b, getTensorType({}, type));
    GenericBuilder nest(b, getSizes(b, value));
    Value isNaN = hasNaN(b, nest.read(value, nest.getIdentity())).getValue();
    Value bit = arith::ExtUIOp::create(b, type, isNaN);
    Value running = nest.addOutput(flag, nest.getIdentity().getSubMap({}));
    flag = nest.yield({arith::OrIOp::create(b, running, bit)}).front();
  }
  if (flag)
    any = any | Scalar(b, arith::TruncIOp::create(
                              b, b.getI1Type(), tensor::ExtractOp::create(b, flag, ValueRange())));
  replaceOp(op, any.getValue());
}

static Value applySign(Scalar x, Scalar value) {
  Scalar zero = x.like(0);
  return where(x > zero, value, where(x < zero, -value, zero)).getValue();
}

static void lowerSign(SignOp op) {
  // Two selects cost less than a guarded product.
  for (Operation *user : llvm::to_vector(op->getUsers())) {
    auto scale = dyn_cast<ScaleOp>(user);
    if (!scale || scale.getDivide() || scale.getLhs() == op)
      continue;
    ImplicitLocOpBuilder b(scale.getLoc(), scale);
    replaceOp(scale, applySign({b, op.getInput()}, {b, scale.getLhs()}));
  }
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Scalar x(b, op.getInput());
  replaceOp(op, applySign(x, x.like(1)));
}

void ad::lowerSigns(Operation *root) {
  SmallVector<SignOp> signs;
  root->walk([&](SignOp op) { signs.push_back(op); });
  llvm::for_each(signs, lowerSign);
}

void ad::lowerRetries(Operation *root, const DifferentiateOptions &options) {
  root->walk(options.lowerLinearOps ? lowerRetryToFlag : lowerRetry);
}

static Value createPlainScale(ImplicitLocOpBuilder &b, Value lhs, Value rhs, bool divides) {
  return (divides ? Scalar(b, lhs) / Scalar(b, rhs) : Scalar(b, lhs) * Scalar(b, rhs)).getValue();
}

// A factor is replaced only where it is not finite and the other is 0, so that the finite
// derivatives of the product survive a later differentiation.
static Value createGuardedScale(ImplicitLocOpBuilder &b, Scalar lhs, Scalar rhs, bool divides) {
  using Predicate = arith::CmpFPredicate;
  Scalar infinity = lhs.like(HUGE_VAL), zero = lhs.like(0);
  auto isNotFinite = [&](Scalar x) { return abs(x).compare(Predicate::UEQ, infinity); };
  Scalar absorbs = divides ? abs(rhs) == infinity : rhs == zero;
  Scalar isSingular = divides ? rhs.compare(Predicate::UEQ, zero) : isNotFinite(rhs);
  Scalar safeLhs = where(absorbs & isNotFinite(lhs), zero, lhs);
  Scalar safeRhs = where((lhs == zero) & isSingular, lhs.like(divides ? 1 : 0), rhs);
  return createPlainScale(b, safeLhs.getValue(), safeRhs.getValue(), divides);
}

/// The unguarded product is NaN just where the chain rule gives one or absorbs an infinity.
static void assertNoNan(ScaleOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  Value product = createPlainScale(b, op.getLhs(), op.getRhs(), op.getDivide());
  Scalar isNaN = hasNaN(b, product);
  Value isNumber = isNaN.apply<arith::XOrIOp>(isNaN.like(-1)).getValue();
  std::string message;
  llvm::raw_string_ostream stream(message);
  if (auto place = op.getLoc()->findInstanceOf<FileLineColLoc>())
    stream << place.getFilename().getValue() << ":" << place.getLine() << ":" << place.getColumn()
           << ": ";
  stream << "the derivative is NaN here, or 0 times infinity";
  cf::AssertOp::create(b, isNumber, message);
}

static void lowerScale(ScaleOp op, bool isGuarded) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  replaceOp(op, isGuarded
                    ? createGuardedScale(b, {b, op.getLhs()}, {b, op.getRhs()}, op.getDivide())
                    : createPlainScale(b, op.getLhs(), op.getRhs(), op.getDivide()));
}

void ad::lowerScales(Operation *root, const DifferentiateOptions &options) {
  if (options.checkNumerics)
    root->walk(assertNoNan);
  if (options.strongZero && !options.lowerLinearOps)
    return;
  root->walk([&](ScaleOp op) { lowerScale(op, options.strongZero); });
}
