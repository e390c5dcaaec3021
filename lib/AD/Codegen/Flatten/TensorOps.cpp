// Scalar ops, and the ops that make, read and update tensors.

#include "Flatten/Flattener.h"
#include "Flatten/Ownership.h"

#include "AD/IR/ADOps.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Affine/Utils.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/UB/IR/UBOps.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {

static RankedTensorType typeOf(Operation *op) {
  return cast<RankedTensorType>(op->getResult(0).getType());
}

void Flattener::emitOps(Block &block) {
  Location outer = b.getLoc();
  for (Operation &op : block.without_terminator()) {
    b.setLoc(op.getLoc());
    emitOp(&op);
  }
  b.setLoc(outer);
}

Flattener::Values Flattener::emitAt(Block &block, ArrayRef<Size> position) {
  for (auto [argument, at] : llvm::zip_equal(block.getArguments(), position))
    counters[argument] = at;
  emitOps(block);
  return scalars(block.getTerminator()->getOperands());
}

void Flattener::emitArithmetic(Operation *op) {
  Values operands = scalars(op->getOperands()), folded;
  if (isa<kernel::CheckOp>(op) && getConstantIntValue(operands[0]).value_or(0) != 0)
    return;
  Operation *emitted = b.insert(op->clone());
  emitted->setOperands(operands);
  if (op->getNumResults() == 0 || failed(b.tryFold(emitted, folded)) || folded.empty())
    return mapping.map(op->getResults(), emitted->getResults());
  mapping.map(op->getResults(), folded);
  emitted->erase();
}

Elements Flattener::sliceOf(const Elements &whole, OffsetSizeAndStrideOpInterface slice,
                            const llvm::SmallBitVector &dropped) {
  Elements part{whole.type, {}, whole.array, whole.filler};
  part.offset = whole.offsetOf(indices(slice.getMixedOffsets()));
  for (auto [dim, size, step] : llvm::enumerate(slice.getMixedSizes(), slice.getMixedStrides())) {
    if (dropped[dim])
      continue;
    part.sizes.push_back(index(size));
    if (whole.array)
      part.strides.push_back(whole.strides[dim] * index(step));
  }
  return part;
}

Elements Flattener::emitExtractSlice(tensor::ExtractSliceOp op) {
  Elements whole = elementsAt(op.getSource(), op.getMixedOffsets());
  // A loaded row holds no more than one step of the dimensions that select it.
  for (auto [stride, size] : llvm::zip(whole.strides, op.getStaticSizes()))
    if (stride == 0 && size != 1)
      return duplicate(sliceOf(elementsOf(op.getSource()), op, op.getDroppedDims()));
  Elements part = sliceOf(whole, op, op.getDroppedDims());
  if (whole.isOwned && part.offset == 0 && part.isContiguous() &&
      whole.array.getDefiningOp<kernel::StackOp>() && isLastUse(op.getSourceMutable()))
    return denseElements(whole.array, part.sizes);
  bool isOperand = part.array && isa<BlockArgument>(part.array);
  // A private tensor may be overwritten while its slice is still in use.
  bool mayChange = part.array && !isOperand && !loop.isDefinedOutsideOfLoop(op.getSource());
  bool isWorthLoading = isOperand && varying.any(op.getOffsets()) && op.getType().hasStaticShape();
  return mayChange || isWorthLoading ? duplicate(part) : part;
}

Elements Flattener::emitInsertSlice(tensor::InsertSliceOp op) {
  Elements from = elementsOf(op.getSource()), start = elementsOf(op.getDest());
  // A tape that moves to the start of a larger tensor can stay where it is.
  if (!start.array && !start.filler && from.isOwned &&
      from.array.getDefiningOp<kernel::StackOp>() && isLastUse(op.getSourceMutable())) {
    Elements part = sliceOf(denseElements(from.array, start.sizes), op, op.getDroppedDims());
    if (part.offset == 0 && part.isContiguous())
      return layOut(from.array, start.sizes);
  }
  Elements to = own(op.getDestMutable());
  copy(from, sliceOf(to, op, op.getDroppedDims()));
  return to;
}

Elements Flattener::emitReshape(Operation *op) {
  Elements elements = elementsOf(op->getOperand(0));
  RankedTensorType type = typeOf(op);
  Shape sizes = elements.sizes;
  if (type.hasStaticShape()) {
    sizes = Shape(type.getShape());
  } else if (auto expand = dyn_cast<tensor::ExpandShapeOp>(op)) {
    sizes = indices(expand.getMixedOutputShape());
  } else if (auto reshape = dyn_cast<tensor::ReshapeOp>(op)) {
    sizes = Shape(type.getShape());
    for (auto [dim, size] : llvm::enumerate(sizes)) {
      if (!type.isDynamicDim(dim))
        continue;
      Value given = read(elementsOf(reshape.getShape()), Size(int64_t(dim)));
      size = Size(getValueOrCreateCastToIndexLike(b, b.getLoc(), b.getIndexType(), given));
    }
  } else if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op)) {
    sizes = llvm::map_to_vector<4>(collapse.getReassociationIndices(), [&](auto &group) {
      return product(ArrayRef(elements.sizes).slice(group.front(), group.size()));
    });
  }
  if (!isa<tensor::CastOp, BarrierOp>(op) && elements.array) {
    if (!elements.isContiguous())
      elements = duplicate(elements);
    elements.strides = rowMajorStrides(sizes);
  }
  elements.sizes = sizes;
  return elements;
}

Elements Flattener::emitPad(tensor::PadOp op) {
  Elements padded = allocate(typeOf(op).getElementType(), Shape(typeOf(op).getShape()));
  Block &filler = op.getRegion().front();
  forEach(padded.sizes, int64_t(filler.getOperations().size()),
          [&](ArrayRef<Size> position) { write(emitAt(filler, position)[0], padded, position); });
  Elements source = elementsOf(op.getSource()), inside = padded;
  inside.offset = padded.offsetOf(indices(op.getMixedLowPad()));
  inside.sizes = source.sizes;
  copy(source, inside);
  return padded;
}

Elements Flattener::emitConcat(tensor::ConcatOp op) {
  Elements joined = allocate(typeOf(op).getElementType(), Shape(typeOf(op).getShape()));
  Elements part = joined;
  for (Value input : op.getInputs()) {
    Elements source = elementsOf(input);
    part.sizes = source.sizes;
    copy(source, part);
    part.offset += source.sizes[op.getDim()] * joined.strides[op.getDim()];
  }
  return joined;
}

void Flattener::emitOp(Operation *op) {
  auto define = [&](const Elements &elements) { tensors[op->getResult(0)] = elements; };
  auto sizesFrom = [&](ValueRange dynamic) { return shapeWith(typeOf(op), indices(dynamic)); };
  if (isReshape(op))
    return isa<TensorType>(op->getResult(0).getType())
               ? define(emitReshape(op))
               : mapping.map(op->getResult(0), scalar(op->getOperand(0)));
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](scf::IfOp branch) { emitIf(branch); })
      .Case([&](scf::ForOp inner) { emitFor(inner); })
      .Case([&](scf::WhileOp inner) { emitWhile(inner); })
      .Case([&](scf::ForallOp inner) { emitInnerForall(inner); })
      .Case([&](linalg::LinalgOp structured) { emitStructured(structured); })
      .Case([&](linalg::IndexOp counter) { counters[counter] = point[counter.getDim()]; })
      .Case([&](tensor::ExtractSliceOp slice) { define(emitExtractSlice(slice)); })
      .Case([&](tensor::PadOp pad) { define(emitPad(pad)); })
      .Case([&](tensor::ConcatOp concat) { define(emitConcat(concat)); })
      .Case([&](tensor::EmptyOp empty) {
        define({typeOf(op).getElementType(), sizesFrom(empty.getDynamicSizes())});
      })
      .Case([&](tensor::SplatOp splat) {
        define({typeOf(op).getElementType(), sizesFrom(splat.getDynamicSizes()), nullptr,
                scalar(splat.getInput())});
      })
      .Case([&](tensor::DimOp dim) {
        // The checks have resolved every dimension that is not a constant.
        if (!dim->use_empty())
          counters[dim] = elementsOf(dim.getSource()).sizes[*dim.getConstantIndex()];
      })
      .Case([&](tensor::ExtractOp extract) {
        Elements from =
            elementsAt(extract.getTensor(), SmallVector<OpFoldResult>(extract.getIndices()));
        mapping.map(extract.getResult(), read(from, indices(extract.getIndices())));
      })
      .Case([&](tensor::InsertOp insert) {
        Elements to = own(insert.getDestMutable());
        write(scalar(insert.getScalar()), to, indices(insert.getIndices()));
        define(to);
      })
      .Case([&](tensor::InsertSliceOp insert) { define(emitInsertSlice(insert)); })
      .Case([&](tensor::FromElementsOp) {
        Elements to = allocate(typeOf(op).getElementType(), sizesFrom({}));
        Elements list = denseElements(to.array, {product(to.sizes)});
        for (auto [number, element] : llvm::enumerate(op->getOperands()))
          write(scalar(element), list, Size(int64_t(number)));
        define(to);
      })
      .Case([&](tensor::GenerateOp generate) {
        Elements to = allocate(typeOf(op).getElementType(), sizesFrom({}));
        Block &block = generate.getBody().front();
        forEach(to.sizes, int64_t(block.getOperations().size()),
                [&](ArrayRef<Size> position) { write(emitAt(block, position)[0], to, position); });
        define(to);
      })
      .Case<affine::AffineApplyOp, affine::AffineMinOp, affine::AffineMaxOp>([&](auto apply) {
        Values all =
            *affine::expandAffineMap(b, b.getLoc(), apply.getMap(), scalars(op->getOperands()));
        Value result = all.front();
        for (Value other : ArrayRef(all).drop_front())
          result = isa<affine::AffineMinOp>(op) ? b.createOrFold<arith::MinSIOp>(result, other)
                                                : b.createOrFold<arith::MaxSIOp>(result, other);
        mapping.map(op->getResult(0), result);
      })
      .Case([&](ub::PoisonOp poison) {
        mapping.map(poison.getResult(),
                    arith::ConstantOp::create(b, b.getZeroAttr(poison.getType())).getResult());
      })
      .Default([&](Operation *) { emitArithmetic(op); });
}

} // namespace mlir::ad::codegen
