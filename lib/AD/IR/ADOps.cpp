#include "AD/IR/ADOps.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using namespace mlir::ad;

static ParseResult parseTape(OpAsmParser &parser, Type &type, SmallVectorImpl<Type> &residuals) {
  TapeType tape;
  if (parser.parseType(tape))
    return failure();
  type = tape;
  llvm::append_range(residuals, tape.getResiduals());
  return success();
}

static void printTape(OpAsmPrinter &printer, Operation *, Type type, TypeRange) { printer << type; }

#define GET_OP_CLASSES
#include "AD/IR/ADOps.cpp.inc"

OpFoldResult ScaleOp::fold(FoldAdaptor adaptor) {
  if (matchPattern(adaptor.getRhs(), m_OneFloat()))
    return getLhs();
  if (!getDivide() && matchPattern(adaptor.getLhs(), m_OneFloat()))
    return getRhs();
  return {};
}

static LogicalResult verifyBlockTypes(Operation *op, TypeRange arguments, TypeRange yielded) {
  Block &block = op->getRegion(0).front();
  auto yield = block.empty() ? YieldOp() : dyn_cast<YieldOp>(block.back());
  if (!yield || !llvm::equal(block.getArgumentTypes(), arguments) ||
      !llvm::equal(yield.getOperandTypes(), yielded))
    return op->emitOpError() << "needs a region of type "
                             << FunctionType::get(op->getContext(), arguments, yielded)
                             << " that ends in 'ad.yield'";
  return success();
}

template <typename Scatter>
static LogicalResult verifyPosition(Scatter op) {
  auto indices = [&](RankedTensorType type) {
    return SmallVector<Type>(type.getRank(), IndexType::get(op.getContext()));
  };
  return verifyBlockTypes(op, indices(op.getUpdates().getType()), indices(op.getType()));
}

LogicalResult ScatterAddOp::verifyRegions() {
  if (!isDifferentiable(getType()) && !getType().getElementType().isSignlessIntOrIndex())
    return emitOpError() << "cannot add elements of type " << getType().getElementType();
  return verifyPosition(*this);
}

LogicalResult ScatterOp::verifyRegions() {
  using enum arith::AtomicRMWKind;
  Type element = getType().getElementType();
  auto isOneOf = [&](ArrayRef<arith::AtomicRMWKind> kinds) {
    return llvm::is_contained(kinds, getCombiner());
  };
  if (!(isDifferentiable(getType()) && isOneOf({assign, addf, mulf})) &&
      !(isa<FloatType>(element) && isOneOf({minimumf, maximumf})) &&
      !(element.isSignlessIntOrIndex() && isOneOf({assign, addi, muli, mins, maxs, minu, maxu})))
    return emitOpError() << "cannot combine elements of type " << element << " by '"
                         << stringifyEnum(getCombiner()) << "'";
  return verifyPosition(*this);
}

LogicalResult LinearOp::verifyRegions() {
  return verifyBlockTypes(*this, getOperandTypes(), getResultTypes());
}

static LogicalResult verifySizes(Operation *op, ValueRange sizes) {
  auto tensor = dyn_cast<RankedTensorType>(op->getResult(0).getType());
  size_t expected = tensor ? tensor.getNumDynamicDims() : 0;
  if (sizes.size() != expected)
    return op->emitOpError() << "needs " << expected << " dynamic size(s), but has "
                             << sizes.size();
  return success();
}

LogicalResult ZeroOp::verify() { return verifySizes(*this, getSizes()); }

LogicalResult SizedOp::verify() { return verifySizes(*this, getSizes()); }

static LogicalResult verifyResiduals(Operation *op, TapeType tape, TypeRange residuals) {
  if (!llvm::equal(tape.getResiduals(), residuals))
    return op->emitOpError() << "has residuals that do not match " << tape;
  return success();
}

LogicalResult TapeOp::verify() { return verifyResiduals(*this, getType(), getOperandTypes()); }

LogicalResult UntapeOp::verify() {
  return verifyResiduals(*this, getTape().getType(), getResultTypes());
}

LogicalResult UntapeOp::fold(FoldAdaptor, SmallVectorImpl<OpFoldResult> &results) {
  auto tape = getTape().getDefiningOp<TapeOp>();
  if (!tape || getNumResults() == 0)
    return failure();
  llvm::append_range(results, tape.getResiduals());
  return success();
}
