// The ops of `tensor` that only move elements. A read of one part transposes to an update in place.

#include "AD/Builders/Sizes.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::tensor;

/// The sizes of a tensor do not depend on its elements.
static void addNoFlows(Operation *, FlowGraph &) {}

static void addDimFlows(DimOp op, FlowGraph &graph) { graph.addControl(op.getIndex(), op); }

static LogicalResult transposeExtract(ExtractOp op, TransposeBuilder &b) {
  SmallVector<Value> position = b.lookup(op.getIndices());
  Value table = op.getTensor(), old = b.getSum(table);
  Value sum = createSum(b, old ? ExtractOp::create(b, old, position) : Value(),
                        convertElements(b, b.getCotangent(op), b.getSumElement(table)));
  b.setCotangent(table, InsertOp::create(b, sum, old ? old : b.getSumOrZero(table), position));
  return success();
}

static LogicalResult transposeInsert(InsertOp op, TransposeBuilder &b) {
  SmallVector<Value> position = b.lookup(op.getIndices());
  Value cotangent = b.getCotangent(op);
  b.addCotangent(op.getScalar(), ExtractOp::create(b, cotangent, position));
  Value zero = createZero(b, op.getScalar().getType());
  b.addCotangent(op.getDest(), InsertOp::create(b, zero, cotangent, position));
  return success();
}

namespace {
/// The slice that an op names, in emitted values.
struct Slice {
  Slice(TransposeBuilder &b, OffsetSizeAndStrideOpInterface op)
      : b(b), offsets(lookup(b, op.getMixedOffsets())), sizes(lookup(b, op.getMixedSizes())),
        strides(lookup(b, op.getMixedStrides())) {}

  Value extract(Value tensor, RankedTensorType type) const {
    return ExtractSliceOp::create(b, type, tensor, offsets, sizes, strides);
  }
  Value insert(Value part, Value tensor) const {
    return InsertSliceOp::create(b, part, tensor, offsets, sizes, strides);
  }

  /// A read with a static stride of 0 has become a gather.
  void requireDistinctElements() const {
    for (auto [size, stride] : llvm::zip_equal(sizes, strides)) {
      if (getConstantIntValue(stride).value_or(0) != 0 || isOneInteger(size))
        continue;
      Value moves = arith::CmpIOp::create(b, arith::CmpIPredicate::ne, Index(b, stride).getValue(),
                                          Index(b, 0).getValue());
      Value isShort = arith::CmpIOp::create(b, arith::CmpIPredicate::sle, Index(b, size).getValue(),
                                            Index(b, 1).getValue());
      cf::AssertOp::create(b, arith::OrIOp::create(b, moves, isShort),
                           "reverse mode cannot take this slice with a stride of 0");
    }
  }

  TransposeBuilder &b;
  Sizes offsets, sizes, strides;
};
} // namespace

static LogicalResult transposeExtractSlice(ExtractSliceOp op, TransposeBuilder &b) {
  Slice slice(b, op);
  slice.requireDistinctElements();
  Value whole = op.getSource(), old = b.getSum(whole);
  Value part = convertElements(b, b.getCotangent(op), b.getSumElement(whole));
  Value sum = createSum(
      b, old ? slice.extract(old, cast<RankedTensorType>(part.getType())) : nullptr, part);
  b.setCotangent(whole, slice.insert(sum, old ? old : b.getSumOrZero(whole)));
  return success();
}

static LogicalResult transposeInsertSlice(InsertSliceOp op, TransposeBuilder &b) {
  Slice slice(b, op);
  slice.requireDistinctElements();
  Value cotangent = b.getCotangent(op), part = slice.extract(cotangent, op.getSourceType());
  b.addCotangent(op.getSource(), part);
  if (b.isLinear(op.getDest()))
    b.addCotangent(op.getDest(), slice.insert(createZeroLike(b, part), cotangent));
  return success();
}

/// The part of a cotangent at `offsets` that has the shape of `source`.
static void addPart(TransposeBuilder &b, Value source, Value cotangent, const Sizes &offsets) {
  if (!b.isLinear(source) || llvm::any_of(b.getSizes(source), isZeroInteger))
    return;
  Value part = ExtractSliceOp::create(b, cotangent, offsets, b.getSizes(source),
                                      Sizes(offsets.size(), b.getIndexAttr(1)));
  b.addCotangent(source, castTo(b, part, source.getType()));
}

static LogicalResult transposeConcat(ConcatOp op, TransposeBuilder &b) {
  Sizes offsets(op.getRank(), b.getIndexAttr(0));
  for (Value input : op.getInputs()) {
    addPart(b, input, b.getCotangent(op), offsets);
    offsets[op.getDim()] = Index(b, offsets[op.getDim()]) + b.getSizes(input)[op.getDim()];
  }
  return success();
}

// A pad whose padding is active has been decomposed.
static LogicalResult differentiatePad(PadOp op, JvpBuilder &b) {
  b.copy(op);
  if (Value tangent = b.getTangent(op.getSource()))
    b.setTangent(op, PadOp::create(b, op.getType(), tangent, lookup(b, op.getMixedLowPad()),
                                   lookup(b, op.getMixedHighPad()),
                                   createZero(b, op.getType().getElementType())));
  return success();
}

static void checkPad(PadOp op, LinearityCheck &check) {
  check.requireTerms({op.getSource(), op.getBody()->back().getOperand(0)});
}

static LogicalResult transposePad(PadOp op, TransposeBuilder &b) {
  addPart(b, op.getSource(), b.getCotangent(op), lookup(b, op.getMixedLowPad()));
  return success();
}

static LogicalResult transposeFromElements(FromElementsOp op, TransposeBuilder &b) {
  SmallVector<int64_t> strides = computeStrides(op.getType().getShape());
  for (auto [position, element] : llvm::enumerate(op.getElements())) {
    if (!b.isLinear(element))
      continue;
    SmallVector<Value> indices = llvm::map_to_vector(
        delinearize(position, strides), [&](int64_t i) { return Index(b, i).getValue(); });
    b.addCotangent(element, ExtractOp::create(b, b.getCotangent(op), indices));
  }
  return success();
}

static LogicalResult transposeCast(CastOp op, TransposeBuilder &b) {
  b.addCotangent(op.getSource(), castTo(b, b.getCotangent(op), op.getSource().getType()));
  return success();
}

static LogicalResult transposeExpand(ExpandShapeOp op, TransposeBuilder &b) {
  Value collapsed = CollapseShapeOp::create(b, b.getCotangent(op), op.getReassociationIndices());
  b.addCotangent(op.getSrc(), castTo(b, collapsed, op.getSrcType()));
  return success();
}

static LogicalResult transposeCollapse(CollapseShapeOp op, TransposeBuilder &b) {
  b.addCotangent(op.getSrc(),
                 createExpansion(b, b.getCotangent(op), op.getSrcType(),
                                 op.getReassociationIndices(), b.getSizes(op.getSrc())));
  return success();
}

static LogicalResult transposeReshape(ReshapeOp op, TransposeBuilder &b) {
  b.addCotangent(op.getSource(), createReshape(b, b.getCotangent(op),
                                               cast<RankedTensorType>(op.getSource().getType()),
                                               b.getSizes(op.getSource())));
  return success();
}

void ad::attachTensorRules(MLIRContext *context) {
  attachTo<addNoFlows, RankOp>(context);
  attachRule<addDimFlows>(context);
  attachTo<addBitFlows, BitcastOp>(context);
  attachTo<applyToTangents, ExtractOp, InsertOp, ExtractSliceOp, InsertSliceOp, ConcatOp,
           FromElementsOp, CastOp, ExpandShapeOp, CollapseShapeOp, ReshapeOp>(context);
  attachRule<differentiatePad>(context);
  attachRule<transposePad, checkPad>(context);
  attachLinearRule<transposeExtract>(context);
  attachLinearRule<transposeInsert>(context);
  attachLinearRule<transposeExtractSlice>(context);
  attachLinearRule<transposeInsertSlice>(context);
  attachLinearRule<transposeConcat>(context);
  attachLinearRule<transposeFromElements>(context);
  attachLinearRule<transposeCast>(context);
  attachLinearRule<transposeExpand>(context);
  attachLinearRule<transposeCollapse>(context);
  attachLinearRule<transposeReshape>(context);
}
