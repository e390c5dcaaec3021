#include "AD/Import/Lift.h"

#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"
#include "AD/Import/Calls.h"
#include "AD/Import/Threading.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ml_program;

/// The global that the op loads or stores, or null.
static StringAttr getGlobalName(Operation *op) {
  if (!isa<GlobalLoadOp, GlobalLoadConstOp, GlobalStoreOp>(op))
    return nullptr;
  auto name = op->getAttrOfType<FlatSymbolRefAttr>("global");
  return name ? name.getAttr() : nullptr;
}

SmallVector<GlobalOp> ad::findUsedGlobals(func::FuncOp function) {
  SymbolTable symbols(function->getParentOp());
  SetVector<Operation *> used;
  used.insert(function);
  for (size_t next = 0; next < used.size(); ++next)
    used[next]->walk([&](Operation *op) {
      for (NamedAttribute attribute : op->getAttrs())
        if (auto name = dyn_cast<FlatSymbolRefAttr>(attribute.getValue()))
          if (Operation *symbol = symbols.lookup(name.getAttr()))
            used.insert(symbol);
    });
  return llvm::filter_to_vector(function->getBlock()->getOps<GlobalOp>(),
                                [&](GlobalOp global) { return used.contains(global); });
}

Value ad::loadGlobal(ImplicitLocOpBuilder &builder, GlobalOp global) {
  auto name = SymbolRefAttr::get(global);
  if (global.getIsMutable())
    return GlobalLoadOp::create(builder, global.getType(), name);
  return GlobalLoadConstOp::create(builder, global.getType(), name);
}

namespace {

/// The cell of a global is its new argument.
class GlobalThreading final : Threading {
public:
  GlobalThreading(func::FuncOp function, bool keepsStores)
      : function(function), keepsStores(keepsStores) {}

  /// Gives the globals that became results.
  FailureOr<SmallVector<GlobalOp>> run(ArrayRef<GlobalOp> globals) {
    for (GlobalOp global : globals)
      cells[global.getSymNameAttr()] = nullptr;
    if (function.isExternal())
      return emitError(function.getLoc()) << "'@" << function.getName() << "' has no body";
    if (failed(inlineCallsThatReach(function, "uses a global", [&](Operation *op) {
          return cells.contains(getGlobalName(op));
        })))
      return failure();
    for (GlobalOp global : globals) {
      (void)function.insertArgument(function.getNumArguments(), global.getType(), {},
                                    global.getLoc());
      Value cell = cells[global.getSymNameAttr()] = function.getArguments().back();
      contents[cell] = cell;
    }
    SetVector<Value> written = findWrites(function);
    if (!written.empty() && !function.getBody().hasOneBlock())
      return emitError(function.getLoc())
             << "cannot follow the stores to globals through unstructured control flow; run "
                "--ad-raise first";
    for (Block &block : function.getBody())
      if (failed(thread(block)))
        return failure();

    SmallVector<GlobalOp> returned;
    for (GlobalOp global : globals) {
      Value cell = cells[global.getSymNameAttr()];
      if (keepsStores || !written.contains(cell))
        continue;
      returned.push_back(global);
      (void)function.insertResult(function.getNumResults(), global.getType(), {});
      Operation &exit = function.front().back();
      exit.insertOperands(exit.getNumOperands(), contents[cell]);
    }
    return returned;
  }

private:
  SmallVector<Value> getOwnWrites(Operation *op) override {
    Value cell = isa<GlobalStoreOp>(op) ? cells.lookup(getGlobalName(op)) : nullptr;
    return cell ? SmallVector{cell} : SmallVector<Value>();
  }

  void rewrite(Operation *op) override {
    Value cell = cells.lookup(getGlobalName(op));
    if (!cell)
      return;
    auto store = dyn_cast<GlobalStoreOp>(op);
    if (!store)
      return replaceOp(op, contents[cell]);
    contents[cell] = store.getValue();
    ImplicitLocOpBuilder b(op->getLoc(), op);
    if (!keepsStores)
      store.erase();
    else if (isDifferentiable(cell.getType()))
      store.getValueMutable().assign(StopGradientOp::create(b, store.getValue()));
  }

  func::FuncOp function;
  bool keepsStores;
  DenseMap<Attribute, Value> cells;
};

} // namespace

LogicalResult ad::readGlobalsFromArguments(func::FuncOp function, ArrayRef<GlobalOp> globals) {
  return GlobalThreading(function, /*keepsStores=*/true).run(globals);
}

LogicalResult ad::liftGlobals(func::FuncOp function) {
  SmallVector<GlobalOp> globals = findUsedGlobals(function);
  FailureOr<SmallVector<func::CallOp>> callers = findCallers(function);
  if (failed(callers))
    return failure();
  FailureOr<SmallVector<GlobalOp>> stored =
      GlobalThreading(function, /*keepsStores=*/false).run(globals);
  if (failed(stored))
    return failure();
  for (func::CallOp call : *callers) {
    ImplicitLocOpBuilder b(call.getLoc(), call);
    SmallVector<Value> operands(call.getOperands());
    for (GlobalOp global : globals)
      operands.push_back(loadGlobal(b, global));
    ValueRange results = func::CallOp::create(b, function, operands).getResults();
    for (auto [global, value] : llvm::zip_equal(*stored, results.take_back(stored->size())))
      GlobalStoreOp::create(b, SymbolRefAttr::get(global), value);
    replaceOp(call, results.drop_back(stored->size()));
  }
  return success();
}
