// Finds memory for a function's allocations, so that a steady call allocates only its results.

#ifndef AD_CODEGEN_EMIT_MEMORY_H
#define AD_CODEGEN_EMIT_MEMORY_H

#include "Emit/Arrays.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace mlir::ad::codegen {

/// Temporaries of static size share the workspace, and the others have an `AdBuffer` each.
/// A buffer that a loop carries to its next step has several copies, which take turns.
class MemoryPlan {
public:
  /// Only an entry point has a workspace. It writes results straight to its caller's memory.
  MemoryPlan(func::FuncOp function, bool isEntry);

  /// Emits what the function does first. `results` points to the `AdArray`s of an entry point.
  void emitPrologue(Code &code, Value results);
  void emitAllocation(Code &code, Arrays &arrays, memref::AllocOp alloc);
  /// Whether the result at `position` is in its place when the function returns.
  bool isInPlace(unsigned position) const { return inPlace.contains(position); }

private:
  struct Allocation {
    /// The arguments of enclosing loops that may hold an earlier instance.
    SmallVector<Value> holders;
    /// One for each copy: where it is in the workspace, or else which `AdBuffer` it has.
    SmallVector<int64_t> offsets;
    int64_t firstBuffer = 0;
    std::optional<unsigned> result;
    /// The op of the function's body before which the buffers are released, if they ever are.
    Operation *releasedBefore = nullptr;
  };

  Value bufferAt(Code &code, int64_t number);

  DenseMap<Operation *, Allocation> allocations;
  DenseSet<unsigned> inPlace;
  int64_t workspaceBytes = 0, bufferCount = 0;
  Value workspace, buffers, results;
};

/// The `AdArray` at `position`.
Value arrayAt(Code &code, Value arrays, int64_t position);
/// The caller's memory for a result, asked for now if its shape is dynamic.
Value resultMemory(Code &code, Value results, unsigned position, bool isStatic, const Size &bytes);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_MEMORY_H
