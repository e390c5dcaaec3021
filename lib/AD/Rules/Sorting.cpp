// `ad.sort` only moves elements, by an order that has no derivative.

#include "AD/Algorithms/Sorting.h"
#include "AD/Builders/Values.h"
#include "AD/IR/ADOps.h"
#include "AD/Rules/Formulas.h"
#include "AD/Rules/Matrices.h"
#include "AD/Rules/Registration.h"

using namespace mlir;
using namespace mlir::ad;

static void addSortFlows(SortOp op, FlowGraph &graph) {
  for (Value key : op.getInputs().take_front(op.getKeys()))
    for (Value result : op->getResults())
      graph.addControl(key, result);
  for (auto [input, sorted] : llvm::zip_equal(op.getInputs(), op.getSorted()))
    graph.addData(input, sorted);
}

/// Leaves a sort of the keys, and a gather for each operand.
static LogicalResult decomposeSort(SortOp op, DecomposeBuilder &b) {
  if (llvm::all_of(op.getSorted(), [](Value sorted) { return sorted.use_empty(); }) &&
      op.getInputs().size() == op.getKeys())
    return failure();
  auto keys = SortOp::create(b, op->getResults().take_front(op.getKeys() + 1).getTypes(),
                             op.getInputs().take_front(op.getKeys()), op.getProperties());
  SmallVector<Value> results{keys.getOrder()};
  for (auto [input, sorted] : llvm::zip_equal(op.getInputs(), op.getSorted()))
    results.push_back(castTo(b, takeInOrder(b, input, keys.getOrder()), sorted.getType()));
  return b.replace(op, results);
}

void ad::attachSortingRules(MLIRContext *context) {
  attachRule<addSortFlows>(context);
  attachRule<decomposeSort>(context);
  attachTo<batchAlgorithm, SortOp>(context);
}
