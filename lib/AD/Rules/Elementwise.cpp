// What all elementwise ops share. On tensors they become `linalg`, so formulas see only scalars
// and vectors.

#include "AD/Builders/Scalars.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// The operands and the result of an op, in the type that its formula is evaluated in.
struct Widened {
  Widened(Operation *op, JvpBuilder &b, bool isExact) : op(op), b(b), isExact(isExact) {
    b.copy(op);
  }

  Value widen(Value value) const {
    if (!value || isExact)
      return value;
    return convertElements(b, value, getAccumulatorType(getElementTypeOrSelf(value)));
  }
  Scalar primal(unsigned i) const { return {b, widen(b.lookup(op->getOperand(i)))}; }
  Tangent tangent(unsigned i) const { return {b, widen(b.getTangent(op->getOperand(i)))}; }
  Scalar result() const { return {b, widen(b.lookup(op->getResult(0)))}; }

  LogicalResult setTangent(Tangent tangent) const {
    Value result = op->getResult(0);
    b.setTangent(result, convert(tangent, getElementTypeOrSelf(result)).getValue());
    return success();
  }

  Operation *op;
  JvpBuilder &b;
  bool isExact;
};
} // namespace

LogicalResult ad::applyFormula(Operation *op, JvpBuilder &b, UnaryFormula formula, bool isExact) {
  Widened wide(op, b, isExact);
  return wide.setTangent(formula(wide.primal(0), wide.result(), wide.tangent(0)));
}

LogicalResult ad::applyFormula(Operation *op, JvpBuilder &b, BinaryFormula formula, bool isExact) {
  Widened wide(op, b, isExact);
  return wide.setTangent(
      formula(wide.primal(0), wide.primal(1), wide.result(), wide.tangent(0), wide.tangent(1)));
}

void ad::addControlFlows(Operation *op, FlowGraph &graph) {
  for (Value operand : op->getOperands())
    for (Value result : op->getResults())
      graph.addControl(operand, result);
}

void ad::addBitFlows(Operation *op, FlowGraph &graph) {
  graph.addData(op->getOperand(0), op->getResult(0));
}

static SmallVector<Value> createLike(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands,
                                     TypeRange types) {
  Operation *copy = b.clone(*op);
  copy->setOperands(operands);
  for (auto [result, type] : llvm::zip_equal(copy->getResults(), types))
    result.setType(type);
  return copy->getResults();
}

static SmallVector<Value> mapOp(ImplicitLocOpBuilder &b, Operation *op, ValueRange operands,
                                TypeRange types) {
  SmallVector<Type> elementTypes =
      llvm::map_to_vector(types, [](Type type) { return cast<ShapedType>(type).getElementType(); });
  return mapElements(b, operands, types, [&](ValueRange elements) {
    return createLike(b, op, elements, elementTypes);
  });
}

static LogicalResult decomposeElementwise(Operation *op, DecomposeBuilder &b) {
  bool isOnTensors = isa<RankedTensorType>(op->getResult(0).getType());
  if (auto clamp = dyn_cast<math::ClampFOp>(op); clamp && !isOnTensors) {
    Value capped = arith::MinimumFOp::create(b, clamp.getValue(), clamp.getMax());
    return b.replace(op, arith::MaximumFOp::create(b, capped, clamp.getMin()).getResult());
  }
  if (!isOnTensors || llvm::any_of(op->getOperandTypes(), llvm::IsaPred<UnrankedTensorType>))
    return failure();
  // One condition may choose between tensors of different sizes.
  if (auto select = dyn_cast<arith::SelectOp>(op);
      select && select.getCondition().getType().isInteger(1)) {
    auto branch = scf::IfOp::create(
        b, select.getCondition(),
        [&](OpBuilder &, Location) { scf::YieldOp::create(b, select.getTrueValue()); },
        [&](OpBuilder &, Location) { scf::YieldOp::create(b, select.getFalseValue()); });
    return b.replace(op, branch.getResults());
  }
  return b.replace(op, mapOp(b, op, op->getOperands(), op->getResultTypes()));
}

static LogicalResult batchScalarOp(Operation *op, BatchBuilder &b) {
  if (llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>) ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<ShapedType>))
    return failure();
  int64_t size = getConstantIntValue(b.getBatchSize()).value_or(ShapedType::kDynamic);
  SmallVector<Type> types = llvm::map_to_vector(
      op->getResultTypes(), [&](Type type) -> Type { return RankedTensorType::get({size}, type); });
  b.map(op->getResults(), mapOp(b, op, b.lookup(op->getOperands()), types));
  return success();
}

void ad::attachElementwiseRules(MLIRContext *context) {
  for (RegisteredOperationName name : context->getRegisteredOperations()) {
    StringRef dialect = name.getDialectNamespace();
    if (!llvm::is_contained({"ad", "arith", "complex", "math"}, dialect))
      continue;
    if (name.hasTrait<OpTrait::Elementwise>())
      attachRule<decomposeElementwise>(name);
    if (name.hasTrait<OpTrait::Elementwise>() || dialect == "complex")
      attachRule<batchScalarOp>(name);
  }
  attachTo<batchScalarOp, affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>(context);
}
