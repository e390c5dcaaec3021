#include "Marks.h"

#include "AD/Builders/Inline.h"
#include "AD/IR/ADOps.h"
#include "AD/Transforms/DeadCode.h"

#include "mlir/IR/AttrTypeSubElements.h"

using namespace mlir;
using namespace mlir::ad;

namespace {

class Marks {
public:
  explicit Marks(ModuleOp module) : module(module), symbols(module) {}

  void apply() {
    auto functions = llvm::to_vector(module.getOps<func::FuncOp>());
    for (func::FuncOp function : functions)
      inlineInto(function);
    for (func::FuncOp function : functions)
      if (function->removeAttr("traced.silent"))
        silence(function);
    CallGraph calls(symbols);
    for (func::FuncOp function : llvm::to_vector(module.getOps<func::FuncOp>()))
      if (function->removeAttr("traced.pruned"))
        eraseDeadCode(function, calls);
  }

  /// Whether some function may have lost its last use.
  bool hasOrphans = false;

private:
  func::FuncOp lookup(FlatSymbolRefAttr name) {
    return symbols.lookup<func::FuncOp>(name.getAttr());
  }

  void inlineInto(func::FuncOp function) {
    if (!flattened.insert(function).second)
      return;
    function.walk([&](func::CallOp call) {
      if (!call->hasAttr("traced.inline"))
        return;
      func::FuncOp callee = lookup(call.getCalleeAttr());
      inlineInto(callee);
      inlineCall(call, callee);
      hasOrphans = true;
    });
  }

  void silence(func::FuncOp function) {
    function.walk([&](func::CallOp call) {
      if (call.getNumResults() == 0 &&
          lookup(call.getCalleeAttr())->hasAttr(ADDialect::kHostAttrName))
        call.erase();
    });
    // Types name functions too.
    AttrTypeReplacer replacer;
    replacer.addReplacement([&](FlatSymbolRefAttr name) { return getSilentCopy(name); });
    replacer.recursivelyReplaceElementsIn(function, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                          /*replaceTypes=*/true);
    hasOrphans = true;
  }

  Attribute getSilentCopy(FlatSymbolRefAttr name) {
    func::FuncOp original = lookup(name);
    if (!original || original.isExternal())
      return name;
    if (Attribute known = silentCopies.lookup(name))
      return known;
    func::FuncOp copy = original.clone();
    copy.setPrivate();
    copy->removeAttr("traced.silent");
    auto copyName = FlatSymbolRefAttr::get(symbols.insert(copy));
    silentCopies.insert({name, copyName});
    silentCopies.insert({copyName, copyName});
    silence(copy);
    return copyName;
  }

  ModuleOp module;
  SymbolTable symbols;
  DenseSet<Operation *> flattened;
  DenseMap<Attribute, Attribute> silentCopies;
};

} // namespace

bool python::applyMarks(ModuleOp module) {
  Marks marks(module);
  marks.apply();
  return marks.hasOrphans;
}
