// A batched structured op has one more loop, which is parallel and comes first.

#include "AD/Rules/LinalgBatch.h"

#include "AD/Builders/Rows.h"
#include "AD/Builders/Sizes.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Registration.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace mlir::ad;

FailureOr<SmallVector<Value>> ad::copyForRow(BatchBuilder &b, Block &block, ValueRange arguments,
                                             Value row) {
  IRMapping mapping;
  mapping.map(block.getArguments(), arguments);
  DenseSet<Value> tensors;
  bool isSupported = true;
  visitUsedValuesDefinedAbove(*block.getParent(), *block.getParent(), [&](OpOperand *use) {
    Value capture = use->get();
    bool isTensor = isa<TensorType>(capture.getType());
    if (b.isBatched(capture) && isTensor) {
      isSupported &= isa<tensor::ExtractOp, tensor::DimOp>(use->getOwner());
      tensors.insert(b.lookup(capture));
    }
    if (!mapping.contains(capture))
      mapping.map(capture, b.isBatched(capture) && !isTensor
                               ? readRow(b, b.lookup(capture), row, capture.getType())
                               : b.lookup(capture));
  });
  if (!isSupported)
    return failure();
  for (Operation &op : block.without_terminator()) {
    Operation *copy = b.clone(op, mapping);
    copy->walk([&](Operation *nested) {
      if (auto index = dyn_cast<linalg::IndexOp>(nested)) {
        if (auto owner = index->getParentOfType<linalg::LinalgOp>();
            !owner || !copy->isAncestor(owner))
          index.setDim(index.getDim() + 1);
      } else if (auto extract = dyn_cast<tensor::ExtractOp>(nested);
                 extract && tensors.contains(extract.getTensor())) {
        extract->insertOperands(1, row);
      } else if (auto dim = dyn_cast<tensor::DimOp>(nested);
                 dim && tensors.contains(dim.getSource())) {
        ImplicitLocOpBuilder before(dim.getLoc(), dim);
        dim.getIndexMutable().set((Index(before, dim.getIndex()) + 1).getValue());
      }
    });
  }
  return llvm::map_to_vector(block.back().getOperands(),
                             [&](Value v) { return mapping.lookup(v); });
}

static LogicalResult batchStructured(linalg::LinalgOp op, BatchBuilder &b) {
  if (!op.hasPureTensorSemantics() ||
      llvm::any_of(op->getOperandTypes(), llvm::IsaPred<VectorType>))
    return failure();
  // The batch may reach only an assertion.
  if (op->getNumResults() == 0 || !b.isBatched(op->getResult(0)))
    return failure();
  SmallVector<Value> operands;
  SmallVector<AffineMap> maps;
  for (OpOperand &operand : op->getOpOperands()) {
    bool isBatched = op.isDpsInit(&operand) || b.isBatched(operand.get());
    operands.push_back(isBatched ? b.getBatched(operand.get()) : b.lookup(operand.get()));
    AffineMap map = op.getMatchingIndexingMap(&operand).shiftDims(1);
    maps.push_back(isBatched ? map.insertResult(b.getAffineDimExpr(0), 0) : map);
  }
  SmallVector<utils::IteratorType> iterators = op.getIteratorTypesArray();
  iterators.insert(iterators.begin(), utils::IteratorType::parallel);
  ValueRange inits = ValueRange(operands).take_back(op.getNumDpsInits());
  bool isCopied = true;
  auto generic = linalg::GenericOp::create(
      b, inits.getTypes(), ValueRange(operands).drop_back(inits.size()), inits, maps, iterators,
      [&](OpBuilder &, Location, ValueRange elements) {
        FailureOr<SmallVector<Value>> yielded =
            copyForRow(b, *op.getBlock(), elements, linalg::IndexOp::create(b, 0));
        isCopied = succeeded(yielded);
        linalg::YieldOp::create(b, yielded.value_or(SmallVector<Value>()));
      });
  b.map(op->getResults(), generic.getResults());
  return success(isCopied);
}

void ad::attachLinalgBatchRules(MLIRContext *context) {
  for (RegisteredOperationName name : context->getRegisteredOperations())
    if (name.hasInterface<linalg::LinalgOp>())
      attachRule<batchStructured>(name);
}
