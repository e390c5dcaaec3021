// Turns what tensor ops assume into checks, so that bad sizes and indices are errors.

#include "Fusion/Shapes.h"

#include "AD/Analysis/Structured.h"
#include "AD/Builders/Sizes.h"
#include "AD/Runtime/ABI.h"
#include "IR/KernelOps.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/TypeSwitch.h"

namespace mlir::ad::codegen {
namespace {

using Predicate = arith::CmpIPredicate;

/// The least and the greatest value of a loop's counter.
std::optional<std::pair<Size, Size>> boundsOf(Value counter) {
  if (scf::ForOp loop = scf::getForInductionVarOwner(counter); loop && !loop.getUnsignedCmp())
    return std::pair(Size::parse(loop.getLowerBound()), Size::parse(loop.getUpperBound()) - 1);
  auto argument = dyn_cast<BlockArgument>(counter);
  auto loop = argument ? dyn_cast<scf::ForallOp>(argument.getOwner()->getParentOp()) : nullptr;
  if (!loop)
    return std::nullopt;
  return std::pair(Size::parse(loop.getMixedLowerBound()[argument.getArgNumber()]),
                   Size::parse(loop.getMixedUpperBound()[argument.getArgNumber()]) - 1);
}

/// Knows the bounds of loop counters, and that dimensions are not negative.
bool isNonNegative(const Size &size, int depth = 3) {
  for (const Size::Term &term : size.getTerms()) {
    std::optional<std::pair<Size, Size>> bounds = boundsOf(term.factors[0]);
    if (!bounds || term.factors.size() > 1 || depth == 0)
      continue;
    Size extreme = term.coefficient > 0 ? bounds->first : bounds->second;
    return isNonNegative(size + (extreme - Size(term.factors[0])) * term.coefficient, depth - 1);
  }
  return size.getOffset() >= 0 && llvm::all_of(size.getTerms(), [](const Size::Term &term) {
           return term.coefficient > 0 && llvm::all_of(term.factors, [](Value factor) {
                    return bool(factor.getDefiningOp<tensor::DimOp>());
                  });
         });
}

/// The check passes in any case if one of `counts` is 0, since nothing is then accessed.
void checkIndexIfReached(OpBuilder &builder, Location loc, const Size &index, const Size &size,
                         ArrayRef<Size> counts) {
  if (llvm::is_contained(counts, 0) || (isNonNegative(index) && isNonNegative(size - 1 - index)))
    return;
  auto emit = [&](const Size &value) {
    return value.materialize(builder, loc, builder.getI64Type());
  };
  Value at = emit(index), limit = emit(size);
  Value holds = arith::CmpIOp::create(builder, loc, Predicate::ult, at, limit);
  for (const Size &count : counts)
    if (!count.isStatic())
      holds = arith::OrIOp::create(
          builder, loc, holds,
          arith::CmpIOp::create(builder, loc, Predicate::eq, emit(count), emit(0)));
  kernel::CheckOp::create(builder, loc, holds, AD_ERROR_INDEX, indexFault, ValueRange{at, limit});
}

class Checker {
public:
  Checker(Operation *op, Shapes &shapes)
      : op(op), shapes(shapes), loc(op->getLoc()),
        // No other op may stand among the inserts that end an `scf.forall`.
        before(isa<tensor::ParallelInsertSliceOp>(op) ? op->getParentOp() : op), builder(before) {}

  void run() {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](linalg::LinalgOp structured) { checkStructured(structured); })
        .Case([&](tensor::ExtractOp extract) {
          checkIndices(extract.getTensor(), extract.getIndices());
        })
        .Case([&](tensor::InsertOp insert) { checkIndices(insert.getDest(), insert.getIndices()); })
        .Case([&](tensor::ExtractSliceOp slice) { checkSlice(slice, slice.getSource()); })
        .Case<tensor::InsertSliceOp, tensor::ParallelInsertSliceOp>([&](auto insert) {
          checkSlice(insert, insert.getDest());
          llvm::SmallBitVector dropped = insert.getDroppedDims();
          Shape source = shapes.of(insert.getSource());
          ArrayRef<Size> rest = source;
          for (auto [dim, size] : llvm::enumerate(insert.getMixedSizes()))
            if (!dropped[dim])
              equal(rest.consume_front(), Size::parse(size), "a tensor does not fit its slice");
        })
        .Case([&](tensor::PadOp pad) {
          for (OpFoldResult width :
               llvm::concat<OpFoldResult>(pad.getMixedLowPad(), pad.getMixedHighPad()))
            atLeast(Size::parse(width), 0, "padding is negative; it is");
          checkCast(shapes.of(pad.getSource()), pad);
        })
        .Case([&](tensor::ConcatOp concat) { checkConcat(concat); })
        .Case([&](tensor::CastOp cast) {
          for (auto [a, b] : llvm::zip(shapes.of(cast.getSource()), shapes.of(cast.getResult())))
            equal(a, b, "a tensor does not have the shape that it is cast to");
        })
        .Case([&](tensor::ExpandShapeOp expand) {
          checkResultSizes();
          Shape source = shapes.of(expand.getSrc()), result = shapes.of(expand.getResult());
          for (auto [size, group] : llvm::zip(source, expand.getReassociationIndices()))
            equal(size, product(ArrayRef(result).slice(group.front(), group.size())), reshapeFault);
        })
        .Case([&](tensor::ReshapeOp reshape) {
          checkResultSizes();
          equal(product(shapes.of(reshape.getSource())), product(shapes.of(reshape.getResult())),
                reshapeFault);
        })
        .Case<tensor::EmptyOp, tensor::GenerateOp, tensor::SplatOp>(
            [&](auto) { checkResultSizes(); })
        .Case([&](scf::ForallOp loop) {
          for (auto [shared, output] : llvm::zip(loop.getRegionIterArgs(), loop.getOutputs()))
            shapes.set(shared, shapes.of(output));
          for (OpFoldResult step : loop.getMixedStep())
            atLeast(Size::parse(step), 1, stepFault);
        })
        .Case([&](scf::ForOp loop) {
          if (loop.getConstantStep() || loop.getUnsignedCmp())
            return;
          Value step = loop.getStep();
          if (!step.getType().isIndex())
            step = arith::IndexCastOp::create(builder, loc, builder.getIndexType(), step);
          atLeast(Size(step), 1, stepFault);
        });
  }

private:
  static constexpr StringLiteral reshapeFault = "a reshape changes the number of elements";
  static constexpr StringLiteral stepFault = "the step of a loop is not positive; it is";

  void equal(const Size &a, const Size &b, const Twine &what) {
    shapes.requireEqual(before, a, b, what);
  }

  void atLeast(const Size &size, int64_t least, StringRef what) {
    if (isNonNegative(size - least))
      return;
    Value value = size.materialize(builder, loc, builder.getI64Type());
    Value bound = Size(least).materialize(builder, loc, builder.getI64Type());
    kernel::CheckOp::create(builder, loc,
                            arith::CmpIOp::create(builder, loc, Predicate::sge, value, bound),
                            AD_ERROR_SHAPE, what, value);
  }

  void checkResultSizes() {
    for (const Size &size : shapes.of(op->getResult(0)))
      atLeast(size, 0, "a size is negative; it is");
  }

  /// The type of a `tensor.pad` may be more static than its operands.
  void checkCast(const Shape &source, tensor::PadOp pad) {
    for (auto [size, low, high, result] :
         llvm::zip(source, pad.getMixedLowPad(), pad.getMixedHighPad(), shapes.of(pad.getResult())))
      equal(size + Size::parse(low) + Size::parse(high), result, "padding gives another shape");
  }

  void checkIndices(Value tensor, ValueRange indices) {
    for (auto [index, size] : llvm::zip(indices, shapes.of(tensor)))
      checkIndex(builder, loc, Size::parse(index), size);
  }

  void checkSlice(OffsetSizeAndStrideOpInterface slice, Value whole) {
    Shape counts = llvm::map_to_vector<4>(slice.getMixedSizes(), &Size::parse);
    for (auto [offset, count, stride, size] :
         llvm::zip(slice.getMixedOffsets(), counts, slice.getMixedStrides(), shapes.of(whole))) {
      atLeast(count, 0, "the size of a slice is negative; it is");
      Size first = Size::parse(offset), last = first + (count - 1) * Size::parse(stride);
      checkIndexIfReached(builder, loc, first, size, counts);
      if (last != first)
        checkIndexIfReached(builder, loc, last, size, counts);
    }
  }

  void checkConcat(tensor::ConcatOp concat) {
    Size total = 0;
    for (Value input : concat.getInputs()) {
      for (auto [dim, size] : llvm::enumerate(shapes.of(input))) {
        if (dim == concat.getDim())
          total += size;
        else
          equal(shapes.of(concat.getResult())[dim], size,
                "the operands of a concatenation differ in dimension " + Twine(dim));
      }
    }
    equal(total, shapes.of(concat.getResult())[concat.getDim()],
          "a concatenation has another length");
  }

  void checkStructured(linalg::LinalgOp structured) {
    if (!structured.hasPureTensorSemantics())
      return;
    Shape loops = shapes.loopSizes(structured);
    for (OpOperand &operand : op->getOpOperands()) {
      if (!isa<RankedTensorType>(operand.get().getType()))
        continue;
      Shape shape = shapes.of(operand.get());
      for (auto [dim, expr] :
           llvm::enumerate(structured.getMatchingIndexingMap(&operand).getResults())) {
        if (auto loop = dyn_cast<AffineDimExpr>(expr)) {
          equal(loops[loop.getPosition()], shape[dim],
                "dimension " + Twine(dim) + " of operand " + Twine(operand.getOperandNumber()) +
                    " does not match the other operands");
          continue;
        }
        std::optional<LinearIndex> index = LinearIndex::match(expr);
        if (!index)
          continue;
        Size low = index->offset, high = low;
        for (auto [loop, stride] : index->strides)
          (stride > 0 ? high : low) += (loops[loop] - 1) * stride;
        checkIndexIfReached(builder, loc, high, shape[dim], loops);
        if (!isNonNegative(low))
          checkIndexIfReached(builder, loc, low, shape[dim], loops);
      }
    }
  }

  Operation *op;
  Shapes &shapes;
  Location loc;
  Operation *before;
  OpBuilder builder;
};

void resolveDim(tensor::DimOp dim, Shapes &shapes) {
  Shape shape = shapes.of(dim.getSource());
  OpBuilder builder(dim);
  Location loc = dim.getLoc();
  auto emit = [&](const Size &size) { return size.materialize(builder, loc, dim.getType()); };
  Size index = Size::parse(dim.getIndex());
  checkIndex(builder, loc, index, int64_t(shape.size()));
  Value size = emit(0);
  for (auto [position, candidate] : llvm::enumerate(shape)) {
    if (index == int64_t(position))
      size = emit(candidate);
    else if (!index.isStatic())
      size = arith::SelectOp::create(builder, loc,
                                     arith::CmpIOp::create(builder, loc, Predicate::eq,
                                                           dim.getIndex(), emit(int64_t(position))),
                                     emit(candidate), size);
  }
  // The op itself may be the unknown that stands for the size.
  if (size != dim.getResult())
    dim.replaceAllUsesWith(size);
}

} // namespace

void checkIndex(OpBuilder &builder, Location loc, const Size &index, const Size &size) {
  checkIndexIfReached(builder, loc, index, size, {});
}

void checkPosition(ImplicitLocOpBuilder &builder, Value tensor, ValueRange position) {
  for (auto [index, size] : llvm::zip_equal(position, getSizes(builder, tensor)))
    checkIndex(builder, builder.getLoc(), Size(index), Size::parse(size));
}

void insertChecks(Block &block, Shapes &shapes) {
  for (Operation *op : SmallVector<Operation *>(llvm::make_pointer_range(block))) {
    if (auto assertion = dyn_cast<cf::AssertOp>(op)) {
      OpBuilder builder(op);
      kernel::CheckOp::create(builder, op->getLoc(), assertion.getArg(), AD_ERROR_ASSERTION,
                              assertion.getMsg(), ValueRange());
      op->erase();
      continue;
    }
    if (auto dim = dyn_cast<tensor::DimOp>(op)) {
      resolveDim(dim, shapes);
      continue;
    }
    shapes.infer(op);
    Checker(op, shapes).run();
    if (isa<scf::SCFDialect>(op->getDialect())) {
      for (Region &region : op->getRegions())
        for (Block &nested : region)
          insertChecks(nested, shapes);
    } else if (op->getNumRegions() > 0) {
      op->walk([&](tensor::DimOp dim) {
        if (!op->isAncestor(dim.getSource().getParentBlock()->getParentOp()))
          resolveDim(dim, shapes);
      });
    }
  }
}

} // namespace mlir::ad::codegen
