#include "AD/Import/Calls.h"

#include "AD/Analysis/Calls.h"
#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"

using namespace mlir;
using namespace mlir::ad;

/// The functions that an op calls, or names as rules.
static SmallVector<func::FuncOp> getNamedFunctions(Operation *op, SymbolTable &symbols) {
  SmallVector<func::FuncOp> functions;
  for (NamedAttribute attribute : op->getAttrs())
    if (auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
      if (auto function = symbols.lookup<func::FuncOp>(name.getAttr()))
        functions.push_back(function);
  return functions;
}

LogicalResult ad::inlineCalls(func::FuncOp function, StringRef does,
                              function_ref<bool(Operation *, func::FuncOp)> isWanted) {
  SymbolTable symbols(function->getParentOp());
  CallGraph calls(symbols);
  SmallVector<std::pair<Operation *, func::FuncOp>> pending;
  auto collect = [&](Operation *root) {
    root->walk([&](Operation *op) {
      for (func::FuncOp callee : getNamedFunctions(op, symbols))
        if (isWanted(op, callee))
          pending.emplace_back(op, callee);
    });
  };
  collect(function);
  while (!pending.empty()) {
    auto [call, callee] = pending.pop_back_val();
    StringRef obstacle = !isa<func::CallOp, CheckpointOp>(call) ? "is named by a request or a rule"
                         : callee.isExternal()                  ? "has no body"
                         : !callee.getBody().hasOneBlock()      ? "has unstructured control flow"
                         : calls.isRecursive(callee)            ? "is recursive"
                                                                : "";
    if (!obstacle.empty()) {
      InFlightDiagnostic error = emitError(call->getLoc());
      error << "'@" << callee.getName() << "' " << does << ", and cannot be inlined since it "
            << obstacle;
      error.attachNote(callee.getLoc())
          << "pass it what it needs as tensors or scalars instead; or, if no derivative needs this "
             "call, name a function that does not reach it with func=";
      return error;
    }
    llvm::for_each(inlineCall(call, callee), collect);
  }
  return success();
}

LogicalResult ad::inlineCallsThatReach(func::FuncOp function, StringRef does,
                                       function_ref<bool(Operation *)> isSought) {
  SymbolTable symbols(function->getParentOp());
  DenseMap<Operation *, SmallVector<Operation *>> users;
  SetVector<Operation *> reaching;
  for (func::FuncOp other : function->getBlock()->getOps<func::FuncOp>()) {
    other.walk([&](Operation *op) {
      if (isSought(op))
        reaching.insert(other);
      for (func::FuncOp callee : getNamedFunctions(op, symbols))
        users[callee].push_back(other);
    });
  }
  for (size_t next = 0; next < reaching.size(); ++next)
    reaching.insert_range(users.lookup(reaching[next]));
  return inlineCalls(function, does,
                     [&](Operation *, func::FuncOp callee) { return reaching.contains(callee); });
}

FailureOr<SmallVector<func::CallOp>> ad::findCallers(func::FuncOp function) {
  SymbolTable symbols(function->getParentOp());
  SmallVector<func::CallOp> callers;
  WalkResult result = function->getParentOp()->walk([&](Operation *op) -> WalkResult {
    if (op->getParentOfType<ModuleOp>() != function->getParentOp() ||
        !llvm::is_contained(getNamedFunctions(op, symbols), function))
      return success();
    if (!isa<func::CallOp>(op))
      return LogicalResult(emitError(op->getLoc())
                           << "cannot change the signature of '@" << function.getName()
                           << "', which this op names; run this pass before --ad-derive");
    callers.push_back(cast<func::CallOp>(op));
    return success();
  });
  if (result.wasInterrupted())
    return failure();
  return callers;
}
