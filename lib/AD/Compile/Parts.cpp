// Splits a module, so that LLVM can work on several threads.

#include "Objects.h"

#include "IR/KernelOps.h"
#include "Lower/ToLLVM.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "llvm/Support/ThreadPool.h"

namespace mlir::ad {
namespace {

/// Setting LLVM up for a part takes about as long as compiling a fifth as many ops.
constexpr int64_t opsPerPart = 500;

/// The user's functions and constants stay in the first part, and the back end's own spread out.
SmallVector<OwningOpRef<ModuleOp>> split(ModuleOp module, int64_t mostParts) {
  SmallVector<std::pair<int64_t, func::FuncOp>> movable;
  int64_t total = 0, fixed = 0;
  for (auto function : module.getOps<func::FuncOp>()) {
    int64_t ops = 0;
    function.walk([&](Operation *op) { ops += isa<math::MathDialect>(op->getDialect()) ? 20 : 1; });
    total += ops;
    if (codegen::isGenerated(function))
      movable.push_back({ops, function});
    else
      fixed += ops;
  }
  llvm::stable_sort(movable, [](auto &a, auto &b) { return a.first > b.first; });
  SmallVector<int64_t> loads(
      std::clamp<int64_t>(total / opsPerPart, 1, std::min<int64_t>(mostParts, movable.size() + 1)));
  loads[0] = fixed;
  SmallVector<OwningOpRef<ModuleOp>> parts;
  for (size_t part = 0; part < loads.size(); ++part)
    parts.push_back(ModuleOp::create(module.getLoc()));
  SymbolTable symbols(module);
  for (auto [ops, function] : movable) {
    int64_t *lightest = llvm::min_element(loads);
    *lightest += ops;
    function.setPublic();
    Block *body = parts[lightest - loads.begin()]->getBody();
    function->moveBefore(body, body->end());
  }
  parts[0]->getBody()->getOperations().splice(parts[0]->getBody()->begin(),
                                              module.getBody()->getOperations());
  for (OwningOpRef<ModuleOp> &part : parts) {
    SymbolTable own(*part);
    auto uses = SymbolTable::getSymbolUses(&part->getBodyRegion());
    for (const SymbolTable::SymbolUse &use : *uses) {
      StringAttr name = use.getSymbolRef().getRootReference();
      if (own.lookup(name))
        continue;
      auto declaration = cast<func::FuncOp>(symbols.lookup(name)->cloneWithoutRegions());
      declaration.setPrivate();
      own.insert(declaration);
    }
  }
  return parts;
}

} // namespace

FailureOr<Objects> compileInParts(ModuleOp module, const Target &target, bool checksNaN) {
  SmallVector<OwningOpRef<ModuleOp>> parts =
      split(module, target.threads == 1 ? 1 : 2 * target.threads);
  std::vector<LLVMCode> codes(parts.size());
  Objects objects(parts.size());
  // MLIR's share stays on this thread, since the caller's context may not allow others.
  llvm::StdThreadPool workers(llvm::hardware_concurrency(target.threads));
  for (size_t part = 0; part < parts.size(); ++part) {
    if (failed(codegen::lowerToLLVM(*parts[part], target, checksNaN)))
      return failure();
    FailureOr<LLVMCode> code = LLVMCode::translate(*parts[part]);
    if (failed(code))
      return failure();
    codes[part] = std::move(*code);
    auto finish = [&, part] {
      objects[part] = codes[part].finish(target, llvm::CodeGenFileType::ObjectFile);
    };
    if (part + 1 < parts.size())
      workers.async(finish);
    else
      finish();
  }
  workers.wait();
  return objects;
}

} // namespace mlir::ad
