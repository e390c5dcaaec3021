#include "Fusion/Shapes.h"

#include "AD/Runtime/ABI.h"
#include "IR/KernelOps.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {
namespace {

Shape parseAll(ArrayRef<OpFoldResult> values) {
  return llvm::map_to_vector<4>(values, &Size::parse);
}

/// Returns the value of `b` that the check compares.
Value checkEqual(OpBuilder &builder, Location loc, const Size &a, const Size &b,
                 const Twine &what) {
  Value first = a.materialize(builder, loc, builder.getI64Type());
  Value second = b.materialize(builder, loc, builder.getI64Type());
  kernel::CheckOp::create(
      builder, loc, arith::CmpIOp::create(builder, loc, arith::CmpIPredicate::eq, first, second),
      AD_ERROR_SHAPE, (what + "; the sizes are").str(), ValueRange{first, second});
  return second;
}

} // namespace

Size Shapes::resolve(const Size &size) {
  if (replaced.empty() || size.isStatic())
    return size;
  return size.substitute([&](Value value) {
    auto found = replaced.find(value);
    return found == replaced.end() ? Size(value) : resolve(found->second);
  });
}

Shape Shapes::of(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  if (type.hasStaticShape())
    return Shape(type.getShape());
  auto [entry, isNew] = known.try_emplace(tensor);
  if (isNew) {
    OpBuilder builder(tensor.getContext());
    builder.setInsertionPointAfterValue(tensor);
    for (auto [dim, size] : llvm::enumerate(type.getShape()))
      entry->second.push_back(
          ShapedType::isDynamic(size)
              ? Size(tensor::DimOp::create(builder, tensor.getLoc(), tensor, dim))
              : Size(size));
  }
  Shape shape;
  for (auto [size, fixed] : llvm::zip_equal(entry->second, type.getShape()))
    shape.push_back(ShapedType::isDynamic(fixed) ? resolve(size) : Size(fixed));
  return shape;
}

void Shapes::infer(Operation *op) {
  if (auto destinationStyle = dyn_cast<DestinationStyleOpInterface>(op)) {
    for (auto [result, init] : llvm::zip(op->getResults(), destinationStyle.getDpsInits()))
      if (isa<RankedTensorType>(result.getType()))
        set(result, of(init));
    return;
  }
  if (op->getNumResults() != 1 || !isa<RankedTensorType>(op->getResult(0).getType()))
    return;
  Value result = op->getResult(0);
  llvm::TypeSwitch<Operation *>(op)
      .Case<tensor::EmptyOp, tensor::GenerateOp, tensor::SplatOp>([&](auto) {
        auto type = cast<ShapedType>(result.getType());
        ValueRange sizes = op->getOperands().take_back(type.getNumDynamicDims());
        set(result, shapeWith(type, parseAll(getAsOpFoldResult(sizes))));
      })
      .Case([&](tensor::CastOp cast) { set(result, of(cast.getSource())); })
      .Case([&](tensor::ExtractSliceOp slice) {
        Shape shape;
        llvm::SmallBitVector dropped = slice.getDroppedDims();
        for (auto [dim, size] : llvm::enumerate(slice.getMixedSizes()))
          if (!dropped[dim])
            shape.push_back(Size::parse(size));
        set(result, shape);
      })
      .Case([&](tensor::PadOp pad) {
        Shape shape = of(pad.getSource());
        for (auto [size, low, high] : llvm::zip(shape, pad.getMixedLowPad(), pad.getMixedHighPad()))
          size += Size::parse(low) + Size::parse(high);
        set(result, shape);
      })
      .Case([&](tensor::ConcatOp concat) {
        Shape shape = of(concat.getInputs().front());
        for (Value input : concat.getInputs().drop_front())
          shape[concat.getDim()] += of(input)[concat.getDim()];
        set(result, shape);
      })
      .Case([&](tensor::ExpandShapeOp expand) {
        set(result, parseAll(expand.getMixedOutputShape()));
      })
      .Case([&](tensor::CollapseShapeOp collapse) {
        Shape source = of(collapse.getSrc()), shape;
        for (const ReassociationIndices &group : collapse.getReassociationIndices())
          shape.push_back(product(ArrayRef(source).slice(group.front(), group.size())));
        set(result, shape);
      })
      .Case([&](tensor::ReshapeOp reshape) {
        OpBuilder builder(op);
        Location loc = op->getLoc();
        Shape shape;
        for (int64_t dim : llvm::seq(cast<ShapedType>(result.getType()).getRank())) {
          Value position = arith::ConstantIndexOp::create(builder, loc, dim);
          Value size = builder.createOrFold<tensor::ExtractOp>(loc, reshape.getShape(), position);
          if (!size.getType().isIndex())
            size = builder.createOrFold<arith::IndexCastOp>(loc, builder.getIndexType(), size);
          shape.push_back(Size::parse(size));
        }
        set(result, shape);
      });
}

Shape Shapes::loopSizes(linalg::LinalgOp op) {
  SmallVector<std::optional<Size>> sizes(op.getNumLoops());
  for (OpOperand &operand : op->getOpOperands()) {
    if (!isa<RankedTensorType>(operand.get().getType()))
      continue;
    for (auto [expr, size] :
         llvm::zip(op.getMatchingIndexingMap(&operand).getResults(), of(operand.get())))
      if (auto dim = dyn_cast<AffineDimExpr>(expr);
          dim && (!sizes[dim.getPosition()] || size.isStatic()))
        sizes[dim.getPosition()] = size;
  }
  return llvm::map_to_vector<4>(sizes, [](const std::optional<Size> &size) { return *size; });
}

bool Shapes::tryReplace(Operation *op, const Size &from, const Size &to, const Twine &what) {
  // A check may move up within its block, where it would have run in any case.
  Value later = from.asValue();
  if (!later || later.getParentBlock() != op->getBlock())
    return false;
  for (const Size::Term &term : to.getTerms()) {
    for (Value earlier : term.factors) {
      Operation *definition = earlier.getDefiningOp();
      if (earlier == later ||
          (definition && definition->getBlock() == op->getBlock() &&
           !(later.getDefiningOp() && definition->isBeforeInBlock(later.getDefiningOp()))))
        return false;
    }
  }
  OpBuilder builder(op);
  builder.setInsertionPointAfterValue(later);
  Value compared = checkEqual(builder, op->getLoc(), to, from, what);
  later.replaceAllUsesExcept(to.materialize(builder, op->getLoc(), later.getType()),
                             compared.getDefiningOp());
  replaced[later] = to;
  return true;
}

void Shapes::requireEqual(Operation *op, const Size &first, const Size &second, const Twine &what) {
  Size a = resolve(first), b = resolve(second);
  if (a == b || tryReplace(op, b, a, what) || tryReplace(op, a, b, what))
    return;
  OpBuilder builder(op);
  checkEqual(builder, op->getLoc(), a, b, what);
}

} // namespace mlir::ad::codegen
