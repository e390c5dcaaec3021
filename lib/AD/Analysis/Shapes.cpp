#include "AD/Analysis/Shapes.h"

#include "AD/Analysis/Carries.h"
#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;
using namespace mlir::ad;

/// How far a search for a size goes. It keeps long chains linear, and giving up only costs speed.
static constexpr size_t kSearchLimit = 256;

SizeSource ad::getSizeSource(OpFoldResult size) {
  if (auto value = dyn_cast<Value>(size))
    if (auto dim = value.getDefiningOp<tensor::DimOp>())
      if (auto type = dyn_cast<RankedTensorType>(dim.getSource().getType()))
        if (auto index = dim.getConstantIndex(); index && *index >= 0 && *index < type.getRank())
          return {nullptr, dim.getSource(), *index};
  return {size, nullptr};
}

static bool keepsSize(const Carry &carry, int64_t dim);

/// Sizes that equal a dynamic one and are defined before it, the most direct first.
static SmallVector<SizeSource, 2> getEqualSizes(Value tensor, int64_t dim) {
  SmallVector<SizeSource, 2> equal;
  auto add = [&](Value other, int64_t otherDim) {
    if (isa<RankedTensorType>(other.getType()))
      equal.push_back({nullptr, other, otherDim});
  };
  if (std::optional<Carry> carry = findCarry(tensor)) {
    if (keepsSize(*carry, dim))
      add(carry->init, dim);
    return equal;
  }
  auto result = dyn_cast<OpResult>(tensor);
  if (!result)
    return equal;
  auto type = cast<RankedTensorType>(tensor.getType());
  llvm::TypeSwitch<Operation *>(result.getOwner())
      .Case([&](tensor::EmptyOp op) { equal.push_back(getSizeSource(op.getDynamicSize(dim))); })
      .Case<ZeroOp, SizedOp>([&](auto op) {
        equal.push_back(getSizeSource(op.getSizes()[type.getDynamicDimIndex(dim)]));
      })
      .Case([&](tensor::ExpandShapeOp op) {
        equal.push_back(getSizeSource(op.getMixedOutputShape()[dim]));
      })
      .Case([&](tensor::ReshapeOp op) {
        auto shape = op.getShape().getDefiningOp<tensor::FromElementsOp>();
        Value size = shape ? shape.getElements()[dim] : nullptr;
        if (auto cast = size ? size.getDefiningOp<arith::IndexCastOp>() : nullptr;
            cast && cast.getType().isInteger(64))
          size = cast.getIn();
        if (size && size.getType().isIndex())
          equal.push_back(getSizeSource(size));
      })
      .Case([&](tensor::ExtractSliceOp op) {
        // Only static sizes are dropped, so the dynamic ones correspond in order.
        if (op.getSizes().size() == type.getNumDynamicDims())
          equal.push_back(getSizeSource(op.getSizes()[type.getDynamicDimIndex(dim)]));
      })
      .Case<tensor::CastOp, StopGradientOp, BarrierOp>(
          [&](Operation *op) { add(op->getOperand(0), dim); })
      .Case<SolveOp, TriangularSolveOp, TridiagonalSolveOp>([&](auto op) { add(op.getRhs(), dim); })
      .Case([&](CholeskyOp op) { add(op.getMatrix(), dim); })
      .Case([&](FftOp op) {
        if (dim + 1 < type.getRank() || type.getElementType() == getElementTypeOrSelf(op.getInput()))
          add(op.getInput(), dim);
        else if (op.getLength())
          equal.push_back(getSizeSource(op.getLength()));
      })
      .Case([&](linalg::LinalgOp op) {
        OpOperand *init = op.getDpsInitOperand(result.getResultNumber());
        add(init->get(), dim);
        AffineExpr loop = op.getMatchingIndexingMap(init).getResult(dim);
        if (!isa<AffineDimExpr>(loop))
          return;
        for (OpOperand *input : op.getDpsInputOperands())
          if (auto position = op.getMatchingIndexingMap(input).getResultPosition(loop))
            add(input->get(), *position);
      })
      .Case([&](DestinationStyleOpInterface op) { add(op.getTiedOpOperand(result)->get(), dim); })
      .Default([&](Operation *op) {
        // A select on one condition may choose between tensors of different sizes.
        if (op->hasTrait<OpTrait::Elementwise>() &&
            llvm::all_of(op->getOperandTypes(), llvm::IsaPred<RankedTensorType>))
          for (Value operand : op->getOperands())
            add(operand, dim);
      });
  return equal;
}

namespace {
/// Finds the sizes in a loop's body that equal one of a carry's argument.
struct SizeSearch {
  bool isKept(Value tensor, int64_t tensorDim) {
    if (tensor == argument)
      return tensorDim == dim;
    if (isa<BlockArgument>(tensor) || !tensor.getParentRegion() ||
        !argument.getParentRegion()->isAncestor(tensor.getParentRegion()) ||
        !cast<RankedTensorType>(tensor.getType()).isDynamicDim(tensorDim))
      return false;
    auto [entry, isNew] = answers.try_emplace({tensor.getAsOpaquePointer(), tensorDim}, false);
    if (!isNew || answers.size() > kSearchLimit)
      return entry->second;
    bool answer = false;
    if (auto branch = tensor.getDefiningOp<scf::IfOp>())
      answer = llvm::all_of(branch->getRegions(), [&](Region &region) {
        return isKept(region.front().back().getOperand(cast<OpResult>(tensor).getResultNumber()),
                      tensorDim);
      });
    else
      answer = llvm::any_of(getEqualSizes(tensor, tensorDim), [&](const SizeSource &source) {
        return source.tensor && isKept(source.tensor, source.dim);
      });
    return entry->second = answer;
  }

  Value argument;
  int64_t dim;
  std::map<std::pair<const void *, int64_t>, bool> answers = {};
};
} // namespace

/// Whether every step yields a tensor of the size that it was given.
static bool keepsSize(const Carry &carry, int64_t dim) {
  return SizeSearch{carry.argument, dim}.isKept(carry.yielded, dim);
}

SizeSource ad::traceSize(Value tensor, int64_t dim) {
  SizeSource source{nullptr, tensor, dim};
  for (size_t step = 0; source.tensor && step < kSearchLimit; ++step) {
    auto type = cast<RankedTensorType>(source.tensor.getType());
    if (!type.isDynamicDim(source.dim))
      return {Builder(type.getContext()).getIndexAttr(type.getDimSize(source.dim)), nullptr};
    SmallVector<SizeSource, 2> equal = getEqualSizes(source.tensor, source.dim);
    if (equal.empty())
      break;
    source = equal.front();
  }
  return source;
}

bool ad::isEmptyTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && llvm::is_contained(tensor.getShape(), 0);
}

bool ad::hasDynamicSize(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && !tensor.hasStaticShape();
}
