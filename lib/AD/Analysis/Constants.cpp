#include "AD/Analysis/Constants.h"

#include "AD/Analysis/Products.h"
#include "AD/Analysis/Structured.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Complex/IR/Complex.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace mlir::ad;

/// The value that an op only repeats or moves the elements of, or null.
static Value getRepeatedValue(Value value) {
  if (auto argument = dyn_cast<BlockArgument>(value)) {
    auto op = dyn_cast_if_present<linalg::LinalgOp>(argument.getOwner()->getParentOp());
    if (!op || !op.getBlock()->mightHaveTerminator() ||
        argument.getArgNumber() >= op->getNumOperands())
      return nullptr;
    OpOperand *operand = op.getMatchingOpOperand(argument);
    bool isRunningValue = op.isDpsInit(operand) && !writesEachElementOnce(op, operand);
    return isRunningValue ? nullptr : operand->get();
  }
  Operation *op = value.getDefiningOp();
  if (isa<tensor::SplatOp, tensor::CastOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
          tensor::ReshapeOp, tensor::ExtractSliceOp, tensor::ExtractOp, vector::BroadcastOp>(op) ||
      (isa<tensor::FromElementsOp>(op) && op->getNumOperands() == 1))
    return op->getOperand(0);
  if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    auto result = cast<OpResult>(value);
    if (writesEachElementOnce(structured, structured.getDpsInitOperand(result.getResultNumber())))
      return structured.getBlock()->back().getOperand(result.getResultNumber());
  }
  return nullptr;
}

/// How many ops a search for a constant looks through.
static constexpr int kConstantDepth = 12;

TypedAttr ad::getSplatConstant(Value value) {
  for (int depth = 0; value && depth < kConstantDepth; ++depth, value = getRepeatedValue(value)) {
    Attribute constant;
    if (!matchPattern(value, m_Constant(&constant)))
      continue;
    if (auto splat = dyn_cast<SplatElementsAttr>(constant))
      constant = splat.getSplatValue<Attribute>();
    return isa<FloatAttr, IntegerAttr>(constant) ? cast<TypedAttr>(constant) : nullptr;
  }
  return nullptr;
}

std::optional<double> ad::getConstantExponent(Operation *power) {
  TypedAttr exponent = getSplatConstant(power->getOperand(1));
  if (auto real = dyn_cast_if_present<FloatAttr>(exponent))
    return real.getValueAsDouble();
  if (auto integer = dyn_cast_if_present<IntegerAttr>(exponent))
    return integer.getValue().signedRoundToDouble();
  return std::nullopt;
}

static bool isZeroAttribute(Attribute attribute) {
  if (auto parts = dyn_cast<ArrayAttr>(attribute))
    return llvm::all_of(parts, isZeroAttribute);
  if (auto splat = dyn_cast<SplatElementsAttr>(attribute))
    return isZeroAttribute(splat.getSplatValue<Attribute>());
  return matchPattern(attribute, m_AnyZeroFloat()) || matchPattern(attribute, m_Zero());
}

/// `budget` bounds the number of values that the search visits.
static bool isZeroWithin(Value value, function_ref<Value(OpResult)> getReturned, int &budget) {
  if (--budget < 0)
    return false;
  if (Attribute constant; matchPattern(value, m_Constant(&constant)))
    return isZeroAttribute(constant);
  auto isZero = [&](Value operand) { return isZeroWithin(operand, getReturned, budget); };
  if (Value repeated = getRepeatedValue(value))
    return isZero(repeated);
  Operation *op = value.getDefiningOp();
  if (!op)
    return false;
  if (Value returned = getReturned ? getReturned(cast<OpResult>(value)) : nullptr)
    return isZero(returned);
  if (isa<tensor::EmptyOp, ZeroOp>(op))
    return true;
  if (auto allocation = dyn_cast<bufferization::AllocTensorOp>(op))
    return !allocation.getCopy() || isZero(allocation.getCopy());
  if (isProduct(op) || isa<complex::MulOp>(op))
    return llvm::any_of(op->getOperands(), isZero);
  if (isa<arith::DivFOp, ScaleOp, SizedOp, arith::NegFOp, arith::ExtFOp, arith::TruncFOp,
          arith::SIToFPOp>(op))
    return isZero(op->getOperand(0));
  if (isa<arith::AddFOp, arith::SubFOp, arith::SelectOp, complex::CreateOp, tensor::FromElementsOp,
          tensor::ConcatOp, tensor::InsertOp, tensor::InsertSliceOp>(op))
    return llvm::all_of(op->getOperands(), [&](Value operand) {
      return !isDifferentiable(operand.getType()) || isZero(operand);
    });
  return false;
}

bool ad::isKnownZero(Value value, function_ref<Value(OpResult)> getReturned) {
  int budget = 256;
  return isZeroWithin(value, getReturned, budget);
}
