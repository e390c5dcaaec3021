// What a call may do: its effects, its size and whether it comes back to its caller.

#ifndef AD_SUPPORT_CALLS_H
#define AD_SUPPORT_CALLS_H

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

inline void replaceOp(Operation *op, ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

/// Replaces a call by a copy of a body that has one block, and returns the ops of the copy.
SmallVector<Operation *> inlineCall(Operation *call, func::FuncOp callee);

/// Moves the ops of a block to the insertion point, and returns what its terminator was given.
SmallVector<Value> inlineBlock(OpBuilder &builder, Block &block, ValueRange arguments);

} // namespace mlir::ad

#endif // AD_SUPPORT_CALLS_H
