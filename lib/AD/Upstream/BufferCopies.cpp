#include "AD/Upstream/BufferCopies.h"

#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ad;

static Value createCopy(Operation *user, Value tensor) {
  ImplicitLocOpBuilder b(user->getLoc(), user);
  Value empty = createEmpty(b, tensor.getType(), getSizes(b, tensor));
  return linalg::CopyOp::create(b, tensor, empty).getResult(0);
}

static bool isSliceOfDynamicWidth(Value value) {
  auto slice = value.getDefiningOp<tensor::ExtractSliceOp>();
  return slice && slice.getSourceType().getRank() > 1 &&
         ShapedType::isDynamicShape(slice.getSourceType().getShape().drop_front());
}

/// Whether a few ops without regions make the value from constants alone.
static bool mayFoldToConstant(Value value) {
  constexpr size_t kMostValues = 64;
  SetVector<Value> sources;
  sources.insert(value);
  for (size_t next = 0; next < sources.size(); ++next) {
    Operation *op = sources[next].getDefiningOp();
    if (next == kMostValues || !op || op->getNumRegions() > 0 ||
        isa<func::CallOp, tensor::EmptyOp>(op))
      return false;
    sources.insert_range(op->getOperands());
  }
  return true;
}

BitVector BufferCopies::getViewedArguments(func::FuncOp function, unsigned result) {
  // A call that comes back here may return any argument.
  auto [known, isNew] =
      viewedArguments.try_emplace({function, result}, function.getNumArguments(), true);
  if (!isNew || !function.getBody().hasOneBlock())
    return known->second;
  DenseSet<Value> viewed = getViewed(function.front().getTerminator()->getOperand(result));
  BitVector arguments;
  for (Value argument : function.getArguments())
    arguments.push_back(viewed.contains(argument));
  return viewedArguments[{function, result}] = arguments;
}

DenseSet<Value> BufferCopies::getViewed(Value tensor) {
  DenseSet<Value> viewed;
  IRMapping initOfCarry;
  SmallVector<Value> pending{tensor};
  while (!pending.empty()) {
    Value value = pending.pop_back_val();
    while (Value init = initOfCarry.lookupOrNull(value))
      value = init;
    Operation *op = value.getDefiningOp();
    if (!isa<TensorType>(value.getType()) || !viewed.insert(value).second || !op)
      continue;
    unsigned position = cast<OpResult>(value).getResultNumber();
    if (isa<tensor::CastOp, tensor::ExtractSliceOp, tensor::ExpandShapeOp, tensor::CollapseShapeOp,
            tensor::ReshapeOp>(op)) {
      pending.push_back(op->getOperand(0));
    } else if (isa<arith::SelectOp>(op) && !isa<TensorType>(op->getOperand(0).getType())) {
      llvm::append_range(pending, op->getOperands());
    } else if (isa<scf::IfOp, scf::IndexSwitchOp>(op)) {
      for (Region &branch : op->getRegions())
        pending.push_back(branch.front().getTerminator()->getOperand(position));
    } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
      // What is left of the result if the canonicalizer removes the loop, or this carry.
      initOfCarry.map(loop.getRegionIterArgs(), loop.getInitArgs());
      pending.push_back(loop.getStaticTripCount() == 0 ? loop.getInitArgs()[position]
                                                       : loop.getYieldedValues()[position]);
    } else if (func::FuncOp callee = calls.getCallee(op)) {
      for (BitVector arguments = getViewedArguments(callee, position);
           unsigned argument : arguments.set_bits())
        pending.push_back(op->getOperand(argument));
    }
  }
  return viewed;
}

void BufferCopies::separateOperands(Operation *terminator) {
  DenseSet<Value> taken;
  DenseMap<Value, Value> lastCopies;
  for (OpOperand &operand : terminator->getOpOperands()) {
    // Bufferization does follow a buffer that comes from outside a loop.
    SmallVector<Value> own = llvm::filter_to_vector(getViewed(operand.get()), [&](Value value) {
      return isa<func::ReturnOp>(terminator) ||
             (isa<OpResult>(value) &&
              terminator->getParentOp()->isProperAncestor(value.getDefiningOp()));
    });
    if (llvm::none_of(own, [&](Value value) { return taken.contains(value); })) {
      taken.insert_range(own);
    } else if (isa<RankedTensorType>(operand.get().getType())) {
      // A copy of the last copy, since CSE would merge two of one tensor.
      Value &copy = lastCopies.try_emplace(operand.get(), operand.get()).first->second;
      copy = createCopy(terminator, copy);
      operand.set(copy);
    }
  }
}

void BufferCopies::copyOperands(Operation *user, function_ref<bool(Value)> isUnsafe) {
  DenseMap<Value, Value> copies;
  for (OpOperand &operand : user->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()) ||
        llvm::none_of(getViewed(operand.get()), isUnsafe))
      continue;
    Value &copy = copies[operand.get()];
    if (!copy)
      copy = createCopy(user, operand.get());
    operand.set(copy);
  }
}

void BufferCopies::insert(func::FuncOp function) {
  function.walk([&](Operation *op) {
    // It passes a slice of dynamic width between functions as if its rows were contiguous.
    if (isa<func::CallOp, func::ReturnOp>(op))
      copyOperands(op, isSliceOfDynamicWidth);
    // It lets a caller write to a result, even one that is a constant in read-only memory.
    if (isa<func::ReturnOp>(op))
      copyOperands(op, mayFoldToConstant);
    if (isa<func::ReturnOp>(op) || (isa<scf::YieldOp>(op) && isa<scf::ForOp>(op->getParentOp())))
      separateOperands(op);
  });
}
