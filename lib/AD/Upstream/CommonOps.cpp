#include "AD/Upstream/CommonOps.h"

#include "mlir/IR/Dominance.h"
#include "mlir/IR/PatternMatch.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

void ad::eliminateCommonOps(Operation *root) {
  IRRewriter rewriter(root->getContext());
  StringAttr label = rewriter.getStringAttr("ad.hash");
  // Of how a value is computed, so that two ops which CSE may come to merge have the same hash.
  DenseMap<Value, size_t> hashes;
  // A sum, since operands may commute.
  auto sumHashes = [&](ValueRange values) {
    size_t sum = 0;
    for (Value value : values)
      sum += hashes.lookup(value);
    return sum;
  };
  root->walk([&](Operation *op) {
    llvm::hash_code hash =
        llvm::hash_combine(op->getName(), op->hashProperties(), sumHashes(op->getOperands()));
    for (Region &region : op->getRegions())
      if (region.hasOneBlock() && !region.front().empty())
        hash = llvm::hash_combine(hash, sumHashes(region.front().back().getOperands()));
    for (OpResult result : op->getResults())
      hashes[result] = llvm::hash_combine(hash, result.getResultNumber());
    if (op->getNumRegions() > 0 && op->getNumResults() > 0)
      op->setDiscardableAttr(label, rewriter.getI64IntegerAttr(int64_t(size_t(hash))));
  });
  DominanceInfo dominance;
  eliminateCommonSubExpressions(rewriter, dominance, root);
  root->walk([&](Operation *op) { op->removeDiscardableAttr(label); });
}
