#include "IR/KernelOps.h"

#include "mlir/Dialect/Bufferization/IR/DstBufferizableOpInterfaceImpl.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad::kernel;

#include "KernelDialect.cpp.inc"

#define GET_ATTRDEF_CLASSES
#include "KernelAttributes.cpp.inc"

#define GET_OP_CLASSES
#include "KernelOps.cpp.inc"

namespace {

/// The ops mean the same on memrefs as on tensors, so only their operands change.
template <typename OpType>
struct BufferizeOperands
    : bufferization::DstBufferizableOpInterfaceExternalModel<BufferizeOperands<OpType>, OpType> {
  /// The default asks every operand, which is quadratic for a kernel with many results.
  bufferization::AliasingOpOperandList
  getAliasingOpOperands(Operation *op, Value result, const bufferization::AnalysisState &) const {
    auto tied = cast<DestinationStyleOpInterface>(op);
    return {
        {tied.getTiedOpOperand(cast<OpResult>(result)), bufferization::BufferRelation::Equivalent}};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const bufferization::BufferizationOptions &options,
                          bufferization::BufferizationState &state) const {
    SmallVector<Value> operands = op->getOperands();
    for (Value &operand : operands) {
      if (!isa<TensorType>(operand.getType()))
        continue;
      FailureOr<Value> buffer = bufferization::getBuffer(rewriter, operand, options, state);
      if (failed(buffer))
        return failure();
      operand = *buffer;
    }
    auto onBuffers = OpType::create(rewriter, op->getLoc(), TypeRange(), operands,
                                    op->getAttrDictionary().getValue());
    for (auto [to, from] : llvm::zip(onBuffers->getRegions(), op->getRegions()))
      to.takeBody(from);
    bufferization::replaceOpWithBufferizedValues(
        rewriter, op,
        cast<DestinationStyleOpInterface>(*onBuffers).getDpsInits().take_front(op->getNumResults()));
    return success();
  }
};

struct BufferizeLoad : bufferization::BufferizableOpInterface::ExternalModel<BufferizeLoad, LoadOp> {
  using State = bufferization::AnalysisState;
  bool bufferizesToMemoryRead(Operation *, OpOperand &, const State &) const { return true; }
  bool bufferizesToMemoryWrite(Operation *, OpOperand &, const State &) const { return false; }
  bufferization::AliasingValueList getAliasingValues(Operation *, OpOperand &,
                                                     const State &) const {
    return {};
  }

  LogicalResult bufferize(Operation *op, RewriterBase &rewriter,
                          const bufferization::BufferizationOptions &options,
                          bufferization::BufferizationState &state) const {
    FailureOr<Value> buffer = bufferization::getBuffer(rewriter, op->getOperand(0), options, state);
    if (succeeded(buffer))
      rewriter.modifyOpInPlace(op, [&] { op->setOperand(0, *buffer); });
    return buffer;
  }
};

} // namespace

void LoadOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isa<MemRefType>(getArray().getType()))
    effects.emplace_back(MemoryEffects::Read::get(), &getArrayMutable());
}

void StoreOp::getEffects(SmallVectorImpl<MemoryEffects::EffectInstance> &effects) {
  if (isa<MemRefType>(getArray().getType()))
    effects.emplace_back(MemoryEffects::Write::get(), &getArrayMutable());
}

void KernelDialect::initialize() {
  addAttributes<
#define GET_ATTRDEF_LIST
#include "KernelAttributes.cpp.inc"
      >();
  addOperations<
#define GET_OP_LIST
#include "KernelOps.cpp.inc"
      >();
  LaunchOp::attachInterface<BufferizeOperands<LaunchOp>>(*getContext());
  ForallOp::attachInterface<BufferizeOperands<ForallOp>>(*getContext());
  LoadOp::attachInterface<BufferizeLoad>(*getContext());
  StoreOp::attachInterface<BufferizeOperands<StoreOp>>(*getContext());
  HostCallOp::attachInterface<BufferizeOperands<HostCallOp>>(*getContext());
  RoutineOp::attachInterface<BufferizeOperands<RoutineOp>>(*getContext());
}
