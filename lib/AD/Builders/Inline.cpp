#include "AD/Builders/Inline.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace mlir::ad;

SmallVector<Operation *> ad::inlineCall(Operation *call, func::FuncOp callee) {
  OpBuilder builder(call);
  IRMapping mapping;
  mapping.map(callee.getArguments(), call->getOperands());
  SmallVector<Operation *> copies;
  for (Operation &op : callee.front().without_terminator())
    copies.push_back(builder.clone(op, mapping));
  call->replaceAllUsesWith(llvm::map_to_vector(callee.front().back().getOperands(),
                                               [&](Value value) { return mapping.lookup(value); }));
  call->erase();
  return copies;
}

SmallVector<Value> ad::inlineBlock(OpBuilder &builder, Block &block, ValueRange arguments) {
  for (auto [argument, value] : llvm::zip_equal(block.getArguments(), arguments))
    argument.replaceAllUsesWith(value);
  SmallVector<Value> yielded(block.back().getOperands());
  block.back().erase();
  builder.getInsertionBlock()->getOperations().splice(builder.getInsertionPoint(),
                                                      block.getOperations());
  return yielded;
}
