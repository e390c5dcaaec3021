// What a call may do: its effects, its size and whether it comes back to its caller.

#ifndef AD_ANALYSIS_CALLS_H
#define AD_ANALYSIS_CALLS_H

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

namespace mlir::ad {

/// In ascending order of what they forbid.
enum class Effects { None, Assertions, Any };

/// Keeps its answers, so a function must be complete before it is asked about.
class CallGraph {
public:
  explicit CallGraph(SymbolTable &symbols) : symbols(symbols) {}

  /// The function that a `func.call` or a call-like `ad` op runs, or null for any other op.
  func::FuncOp getCallee(Operation *op) const;

  /// Those of the op itself and of what it calls, without its regions.
  Effects getOwnEffects(Operation *op);
  Effects getEffects(Operation *op);

  bool isRecursive(func::FuncOp function) { return summarize(function).isRecursive; }

  /// The number of ops if every call were inlined, up to a large limit.
  int64_t getExpandedSize(func::FuncOp function) { return summarize(function).size; }

private:
  struct Summary {
    Effects effects = Effects::None;
    int64_t size = 0;
    bool isRecursive = false;
    /// For Tarjan's algorithm: the lowest position on `open` that the function reaches.
    size_t reach = 0;
    bool isOpen = true;
  };
  Summary summarize(func::FuncOp function);

  SymbolTable &symbols;
  DenseMap<Operation *, Summary> summaries;
  SmallVector<Operation *> open;
};

} // namespace mlir::ad

#endif // AD_ANALYSIS_CALLS_H
