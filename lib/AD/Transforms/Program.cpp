#include "AD/Transforms/Program.h"

#include "AD/Analysis/Calls.h"
#include "AD/Builders/Inline.h"
#include "AD/Builders/Values.h"
#include "AD/IR/Limits.h"
#include "AD/Import/Foreign.h"
#include "AD/Transforms/Derivation.h"

#include "mlir/Dialect/UB/IR/UBOps.h"

using namespace mlir;
using namespace mlir::ad;

SmallVector<Value> Unzipped::getResiduals(func::CallOp primalCall) const {
  SmallVector<Value> values(primalCall.getOperands());
  llvm::append_range(values, primalCall.getResults());
  return select(values, residuals);
}

/// Calls `action` on each top-level op that `user` names.
static void forEachUsed(Operation *user, SymbolTable &symbols,
                        function_ref<void(Operation *)> action) {
  AttrTypeWalker walker;
  walker.addWalk([&](SymbolRefAttr name) {
    if (Operation *used = symbols.lookup(name.getRootReference()))
      action(used);
  });
  user->walk([&](Operation *op) {
    walker.walk(op->getAttrDictionary());
    for (Type type : op->getResultTypes())
      walker.walk(type);
  });
}

Program::Program(ModuleOp module, const DifferentiateOptions &options, llvm::StringMap<int> orders)
    : module(module), symbols(module), options(options), orders(std::move(orders)) {
  DenseSet<Operation *> used;
  for (Operation &user : module.getOps())
    forEachUsed(&user, symbols, [&](Operation *op) {
      if (op != &user)
        used.insert(op);
    });
  for (Operation &op : module.getOps())
    if (auto function = dyn_cast<func::FuncOp>(op);
        !function || !function.isPrivate() || !used.contains(&op))
      roots.push_back(&op);
}

void Program::adopt(func::FuncOp function, func::FuncOp origin, StringRef suffix) {
  StringRef name = getOriginalName(origin);
  function.setName((name + "." + suffix).str());
  function.setPrivate();
  symbols.insert(function);
  originalNames[function] = StringAttr::get(module.getContext(), name);
}

func::FuncOp Program::createFunction(func::FuncOp origin, StringRef suffix, TypeRange inputs,
                                     TypeRange results) {
  auto function = func::FuncOp::create(origin.getLoc(), "",
                                       FunctionType::get(module.getContext(), inputs, results));
  function.addEntryBlock();
  adopt(function, origin, suffix);
  return function;
}

func::FuncOp Program::cloneFunction(func::FuncOp origin, StringRef suffix, IRMapping *mapping) {
  func::FuncOp function = mapping ? origin.clone(*mapping) : origin.clone();
  adopt(function, origin, suffix);
  return function;
}

StringRef Program::getOriginalName(func::FuncOp function) const {
  return originalNames.lookup_or(function, function.getSymNameAttr());
}

void Program::erase(func::FuncOp function) {
  originalNames.erase(function);
  symbols.erase(function);
}

static SetVector<Operation *> findUsedBy(ArrayRef<Operation *> users, SymbolTable &symbols) {
  SetVector<Operation *> used(users.begin(), users.end());
  for (size_t next = 0; next < used.size(); ++next)
    forEachUsed(used[next], symbols, [&](Operation *op) { used.insert(op); });
  return used;
}

SetVector<Operation *> Program::findUsed(Operation *user) { return findUsedBy(user, symbols); }

void Program::eraseUnusedFunctions() {
  SetVector<Operation *> used = findUsedBy(roots, symbols);
  for (func::FuncOp function : llvm::make_early_inc_range(module.getOps<func::FuncOp>()))
    if (!used.contains(function))
      erase(function);
}

LogicalResult Program::resolveOnce(Operation *user, RequestStage stage) {
  if (!resolving.insert(user).second)
    return emitError(user->getLoc())
           << "cannot transform '@" << getOriginalName(cast<func::FuncOp>(user))
           << "': it holds a request that needs this very function, so it would never end";
  LogicalResult result = resolveRequests(*this, user, stage);
  resolving.erase(user);
  return result;
}

/// The primal may select poison away, but a coefficient that holds it would spoil a sum.
static void replacePoison(ub::PoisonOp op) {
  ImplicitLocOpBuilder b(op.getLoc(), op);
  if (!isa<TensorType>(op.getType()) && isDifferentiable(op.getType()))
    replaceOp(op, createZero(b, op.getType()));
  else if (auto tensor = dyn_cast<RankedTensorType>(op.getType());
           tensor && tensor.hasStaticShape() && isDifferentiable(tensor))
    replaceOp(op,
              createZero(b, tensor, getAsIndexOpFoldResult(op.getContext(), tensor.getShape())));
}

LogicalResult Program::prepare(func::FuncOp function) {
  SetVector<Operation *> reached;
  reached.insert(function);
  CallGraph calls(symbols);
  bool hasTapes = false;
  for (size_t next = 0; next < reached.size(); ++next) {
    Operation *user = reached[next];
    if (prepared.contains(user))
      continue;
    importForeignOps(user, /*keepsRegistered=*/false);
    if ((!isDerived(user) && failed(checkNestingAndShapes(user, kMaxNestingToDifferentiate))) ||
        failed(resolveOnce(user, RequestStage::All)))
      return failure();
    user->walk(replacePoison);
    user->walk([&](Operation *op) {
      hasTapes |= isa<TapeOp, UntapeOp>(op);
      // The function of an `ad.custom_transpose` may be one that only forward mode can resolve.
      if (func::FuncOp callee = calls.getCallee(op); callee && !isa<CustomTransposeOp>(op))
        reached.insert(callee);
    });
  }
  prepared.insert_range(reached);
  return hasTapes ? flattenTapes(module) : success();
}

LogicalResult Program::prepareRule(func::FuncOp function) {
  if (failed(prepare(function)))
    return failure();
  SmallVector<Operation *> pending{function};
  CallGraph calls(symbols);
  while (!pending.empty()) {
    Operation *user = pending.pop_back_val();
    if (!unmarked.insert(user).second)
      continue;
    lowerLinearMarkers(user);
    user->walk([&](Operation *op) {
      if (func::FuncOp callee = calls.getCallee(op); callee && !isa<CustomTransposeOp>(op))
        pending.push_back(callee);
    });
  }
  return success();
}

LogicalResult Program::resolve(RequestStage stage) {
  SetVector<Operation *> pending(roots.begin(), roots.end());
  CallGraph calls(symbols);
  for (size_t next = 0; next < pending.size(); ++next) {
    Operation *user = pending[next];
    if (isa<ModuleOp>(user))
      continue;
    if (failed(resolveOnce(user, stage)))
      return failure();
    // A stage leaves alone what it derived, and only a function that may run is resolved at all.
    auto add = [&](Operation *used) {
      if (used && (stage == RequestStage::All || !isDerived(used)))
        pending.insert(used);
    };
    user->walk([&](Operation *op) {
      if (isa_and_present<ADDialect>(op->getDialect()))
        add(stage == RequestStage::All || !isa<CustomTransposeOp>(op) ? calls.getCallee(op)
                                                                      : nullptr);
      else if (op->getNumRegions() == 0)
        forEachUsed(op, symbols, add);
    });
  }
  return success();
}
