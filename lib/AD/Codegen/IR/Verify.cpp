// What the emitter takes for granted of the `ad_kernel` ops.

#include "IR/KernelOps.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using namespace mlir::ad::codegen;
using namespace mlir::ad::kernel;

bool ad::codegen::isNestType(Type type) {
  if (type.isSignlessInteger())
    return llvm::is_contained({1, 8, 16, 32, 64}, type.getIntOrFloatBitWidth());
  return isa<IndexType, Float16Type, BFloat16Type, Float32Type, Float64Type>(type);
}

bool ad::codegen::isNestArithmetic(Operation *op) {
  return op->getNumResults() == 1 && op->hasTrait<OpTrait::Elementwise>() &&
         (isa<arith::ArithDialect, math::MathDialect>(op->getDialect()) || isa<ScaleOp>(op));
}

/// What the block of a launch has for an operand.
static Type getInsideType(Type operand) {
  auto array = dyn_cast<ShapedType>(operand);
  return array ? MemRefType::get(array.getShape(), array.getElementType()) : operand;
}

LogicalResult LaunchOp::verifyRegions() {
  if (!llvm::equal(getBody().getArgumentTypes(), llvm::map_range(getOperandTypes(), getInsideType)))
    return emitOpError("needs a block argument for each operand, a dense memref for an array");
  for (Operation &op : getBody().front())
    if (!isa<BufferOp, NestOp, arith::ConstantOp, arith::AddIOp, arith::MulIOp>(op))
      return op.emitOpError("cannot stand between the nests of a kernel");
  auto nests = getBody().getOps<NestOp>();
  if (getTileAttr() ? nests.empty() : !llvm::hasSingleElement(nests))
    return emitOpError("needs one nest, or several and a 'tile'");
  if (int64_t(getTile().value_or(1)) < 1 || int64_t(getGranule().value_or(1)) < 1)
    return emitOpError("needs a 'tile' and a 'granule' that are positive");
  if (getTile() && getOwnedRows())
    return emitOpError("cannot have both a 'tile' and 'owned_rows'");
  for (NestOp nest : nests)
    if (nest.getSwept().has_value() != getTile().has_value())
      return nest.emitOpError("must name a swept loop just if its kernel has a 'tile'");
  return success();
}

LogicalResult BufferOp::verify() {
  if (getSizes().size() != getType().getNumDynamicDims())
    return emitOpError("needs a size for each dynamic dimension");
  if (getSource() && (getSource().getType() != getType() || !isa<BlockArgument>(getSource())))
    return emitOpError("needs a source that is an argument of its kernel, and has its type");
  return success();
}

/// Four registers of sixteen elements.
static constexpr unsigned kMostLanes = 64;
/// No target has more vector registers.
static constexpr uint64_t kMostRegisters = 32;

static LogicalResult verifySchedule(NestOp nest) {
  SmallVector<int64_t> named;
  if (std::optional<uint64_t> swept = nest.getSwept())
    named.push_back(int64_t(*swept));
  if (LoopsAttr loops = nest.getLoopsAttr()) {
    ArrayRef<int64_t> order = loops.getOrder();
    llvm::append_range(named, order);
    if (loops.getVector() && !llvm::is_contained(order, *loops.getVector()))
      return nest.emitOpError("has a vector loop that is not in its order");
    if (!llvm::isPowerOf2_32(loops.getLanes()) ||
        loops.getLanes() > (loops.getVector() ? kMostLanes : 1))
      return nest.emitOpError("needs a power of 2 up to ")
             << kMostLanes << " as the lanes of a vector loop";
  }
  if (ProductAttr product = nest.getProductAttr()) {
    named.append({product.getRow().value_or(0), product.getColumn()});
    uint64_t registers = uint64_t{product.getRows()} * product.getVectors();
    if (registers < 1 || registers > kMostRegisters)
      return nest.emitOpError("needs from 1 to ") << kMostRegisters << " registers for its sums";
  }
  if (TranspositionAttr transposition = nest.getTranspositionAttr()) {
    named.append({transposition.getRow(), transposition.getColumn()});
    if (!llvm::isPowerOf2_32(transposition.getSide()) || transposition.getSide() > kMostRegisters)
      return nest.emitOpError("needs a power of 2 up to ") << kMostRegisters << " as a side";
  }
  for (int64_t loop : named)
    if (uint64_t(loop) >= nest.getSizes().size())
      return nest.emitOpError("has no loop ") << loop;
  return success();
}

LogicalResult NestOp::verifyRegions() {
  if (getSizes().size() > maxLoops || !llvm::equal(getBody().getArgumentTypes(), getOperandTypes()))
    return emitOpError("needs an index argument for each loop, and at most ") << maxLoops;
  for (Operation &op : getBody().front())
    if (!(isa<ReadOp, WriteOp, arith::ConstantOp>(op) || isNestArithmetic(&op)) ||
        !llvm::all_of(op.getResultTypes(), isNestType))
      return op.emitOpError("is not scalar arithmetic, a read or a write");
  if (getBody().getOps<WriteOp>().empty())
    return emitOpError("writes nothing");
  return verifySchedule(*this);
}

Type ad::codegen::flatTypeOf(Type operand) {
  auto array = dyn_cast<ShapedType>(operand);
  return array ? MemRefType::get(ShapedType::kDynamic, array.getElementType()) : operand;
}

static bool canRunInLanes(Operation *op) {
  auto isPrivate = [](Value array) { return !isa<BlockArgument>(array); };
  if (isa<LoadRowOp, StoreRowOp>(op))
    return isPrivate(op->getOperand(0)) && !isPrivate(op->getOperand(1));
  if (auto array = dyn_cast<memref::AllocaOp>(op))
    return array.getType().getRank() == 1 && array.getType().hasStaticShape();
  return isa<StackOp>(op) ||
         ((isa<scf::ForOp, scf::WhileOp, scf::IfOp, scf::YieldOp, scf::ConditionOp, memref::LoadOp,
               memref::StoreOp, ReserveOp, GreatestOp, CheckOp, arith::ConstantOp>(op) ||
           isNestArithmetic(op)) &&
          llvm::all_of(op->getResultTypes(), isNestType));
}

LogicalResult ForallOp::verifyRegions() {
  SmallVector<Type> types = llvm::map_to_vector(getOperandTypes(), flatTypeOf);
  types.push_back(IndexType::get(getContext()));
  if (getInputs().empty() || !types.front().isIndex() ||
      !llvm::equal(getBody().getArgumentTypes(), types))
    return emitOpError("needs a count, a block argument for each operand, and one for the number");
  if (uint64_t lanes = getLanes().value_or(2);
      lanes < 2 || lanes > kMostLanes || !llvm::isPowerOf2_64(lanes))
    return emitOpError("needs a power of 2 from 2 to ") << kMostLanes << " as its lanes";
  WalkResult result = getBody().walk([](Operation *op) -> WalkResult {
    return canRunInLanes(op) ? success() : op->emitOpError("cannot run in lanes");
  });
  return failure(result.wasInterrupted());
}

static LogicalResult verifyAccess(Operation *op, TypedValue<MemRefType> buffer,
                                  ValueRange indices) {
  if (int64_t(indices.size()) != buffer.getType().getRank())
    return op->emitOpError("needs an index for each dimension");
  if (!buffer.getType().hasStaticShape() && !buffer.getDefiningOp<BufferOp>())
    return op->emitOpError("needs an 'ad_kernel.buffer' to give the dynamic sizes of its array");
  return success();
}

LogicalResult ReadOp::verify() {
  if (getChecked() && getPadded())
    return emitOpError("cannot be both 'checked' and 'padded'");
  return verifyAccess(*this, getBuffer(), getIndices());
}

LogicalResult WriteOp::verify() {
  auto init = dyn_cast_if_present<TypedAttr>(getInitAttr());
  if (getInitAttr() && (!init || init.getType() != getValue().getType()))
    return emitOpError("needs an 'init' of the type of its value");
  return verifyAccess(*this, getBuffer(), getIndices());
}

LogicalResult CheckOp::verify() {
  return getDetails().size() <= 2 ? success() : emitOpError("can report at most two numbers");
}
