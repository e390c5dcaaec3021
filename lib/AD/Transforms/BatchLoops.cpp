// Batches by a loop over the elements.

#include "AD/Analysis/Shapes.h"
#include "AD/Builders/Forall.h"
#include "AD/Builders/Rows.h"
#include "AD/Builders/Values.h"
#include "AD/Transforms/Batcher.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;
using namespace mlir::ad;

namespace {
/// What some ops of one block take from others, and what they give them.
struct Boundary {
  explicit Boundary(ArrayRef<Operation *> ops) {
    DenseSet<Operation *> own(ops.begin(), ops.end());
    for (Operation *op : ops) {
      for (Value input : getInputs(op))
        if (!own.contains(input.getDefiningOp()))
          inputs.insert(input);
      for (Value result : op->getResults())
        if (llvm::any_of(result.getUsers(), [&](Operation *user) {
              return !own.contains(op->getBlock()->findAncestorOpInBlock(*user));
            }))
          outputs.push_back(result);
    }
  }
  SetVector<Value> inputs;
  SmallVector<Value> outputs;
};
} // namespace

static bool canStack(Value value) {
  return isBatchable(value.getType()) && !hasDynamicSize(value.getType());
}

LogicalResult Batcher::emitFunction(Block &body) {
  SmallVector<Operation *> inside, outside;
  DenseSet<Operation *> isInside;
  for (Operation &op : body.without_terminator()) {
    bool depends = !getReached(op.getResults(), batched).empty() ||
                   llvm::any_of(getInputs(&op), [&](Value input) {
                     return isBatched(input) || isInside.contains(input.getDefiningOp());
                   });
    (depends ? inside : outside).push_back(&op);
    if (depends)
      isInside.insert(&op);
  }
  if (!prefersLoop(inside) || llvm::any_of(outside, [&](Operation *op) {
        return derivation.calls.getEffects(op) == Effects::Any;
      }))
    return emitBlock(body);
  for (Operation *op : outside)
    copy(op);
  emitParallelLoop(inside);
  return success();
}

bool Batcher::prefersLoop(ArrayRef<Operation *> ops) {
  Boundary boundary(ops);
  return llvm::all_of(boundary.outputs, [&](Value v) { return isBatched(v) && canStack(v); }) &&
         plan.prefersLoop(plan.measure(ops, batched), boundary.inputs.getArrayRef(), batched);
}

void Batcher::emitParallelLoop(ArrayRef<Operation *> ops) {
  Boundary boundary(ops);
  llvm::erase_if(boundary.outputs, [&](Value output) { return !isBatched(output); });
  ForallBuilder loop(*this, {getIndexAttr(0)}, {size}, {getIndexAttr(1)});
  IRMapping elements;
  for (Value input : boundary.inputs)
    elements.map(input, isBatched(input)
                            ? readRow(*this, lookup(input), loop.getCounters()[0], input.getType())
                            : lookup(input));
  for (Operation *op : ops)
    clone(*op, elements);
  for (Value output : boundary.outputs)
    loop.stack(elements.lookup(output));
  for (auto [output, rows] : llvm::zip_equal(boundary.outputs, loop.finish()))
    map(output, castTo(*this, rows, getEmittedType(output)));
}

Operation *Batcher::runOn(Operation *op, ArrayRef<Value> inputs,
                          function_ref<Value(Value)> getElement) {
  IRMapping elements;
  for (Value input : inputs)
    elements.map(input, isBatched(input) ? getElement(input) : lookup(input));
  return clone(*op, elements);
}

void Batcher::emitSequentialLoop(Operation *op, ArrayRef<Value> inputs, ArrayRef<Value> results) {
  SmallVector<Value> inits = llvm::map_to_vector(results, [&](Value result) {
    RankedTensorType type = getBatchType(result.getType(), staticSize);
    Sizes sizes{size};
    for (int64_t extent : type.getShape().drop_front())
      sizes.push_back(getIndexAttr(ShapedType::isDynamic(extent) ? 0 : extent));
    return createEmpty(*this, type, sizes);
  });
  map(results, createLoopNest(*this, size, inits, [&](ValueRange row, ValueRange rows) {
        Operation *once = runOn(
            op, inputs, [&](Value in) { return readRow(*this, lookup(in), row[0], in.getType()); });
        SmallVector<Value> written;
        for (auto [result, tensor] : llvm::zip_equal(results, rows)) {
          Value element = once->getResult(cast<OpResult>(result).getResultNumber());
          written.push_back(writeRow(*this, fitRows(tensor, row[0], element), row[0], element));
        }
        return written;
      }));
}

LogicalResult Batcher::emitLoop(Operation *op, ArrayRef<Value> inputs) {
  SmallVector<Value> results = select(op->getResults(), getReached(op->getResults(), batched));
  if (llvm::all_of(results, canStack) && plan.measure(op, batched).isSmall)
    emitParallelLoop(op);
  else
    emitSequentialLoop(op, inputs, results);
  if (results.size() == op->getNumResults())
    return success();

  // The other results do not depend on the batch, so any element gives them: the first, or zeros
  // in an empty batch.
  if (derivation.calls.getEffects(op) == Effects::Any) {
    hasFailed = true;
    return emitError() << "cannot batch '" << op->getName() << "': it has side effects, and "
                       << "results that the whole batch shares as well as others";
  }
  Value zero = Index(*this, 0).getValue();
  Value isEmpty =
      arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, Index(*this, size).getValue(), zero);
  Operation *first = runOn(op, inputs, [&](Value input) {
    Sizes sizes = getSizes(*this, lookup(input));
    sizes.erase(sizes.begin());
    Type type = input.getType();
    return scf::IfOp::create(
               *this, isEmpty,
               [&](OpBuilder &, Location) {
                 scf::YieldOp::create(*this, createZero(*this, type, sizes));
               },
               [&](OpBuilder &, Location) {
                 scf::YieldOp::create(*this, readRow(*this, lookup(input), zero, type));
               })
        .getResult(0);
  });
  for (auto [result, value] : llvm::zip_equal(op->getResults(), first->getResults()))
    if (!isBatched(result))
      map(result, value);
  return success();
}

Value Batcher::fitRows(Value rows, Value row, Value element) {
  if (!hasDynamicSize(element.getType()))
    return rows;
  Sizes sizes = getSizes(*this, element);
  sizes.insert(sizes.begin(), size);
  Value isFirst =
      arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, row, Index(*this, 0).getValue());
  rows = scf::IfOp::create(
             *this, isFirst,
             [&](OpBuilder &, Location) {
               scf::YieldOp::create(*this, createEmpty(*this, rows.getType(), sizes));
             },
             [&](OpBuilder &, Location) { scf::YieldOp::create(*this, rows); })
             .getResult(0);
  for (size_t dim = 1; dim < sizes.size(); ++dim) {
    if (!cast<ShapedType>(rows.getType()).isDynamicDim(dim))
      continue;
    Value fits =
        arith::CmpIOp::create(*this, arith::CmpIPredicate::eq, Index(*this, sizes[dim]).getValue(),
                              tensor::DimOp::create(*this, rows, dim));
    cf::AssertOp::create(*this, fits, "the elements of a batch differ in size");
  }
  return rows;
}
