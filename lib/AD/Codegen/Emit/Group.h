// Emits the body of an `ad_kernel.forall` for a group of iterations, one in each lane.

#ifndef AD_CODEGEN_EMIT_GROUP_H
#define AD_CODEGEN_EMIT_GROUP_H

#include "Emit/Lanes.h"
#include "IR/KernelOps.h"
#include "Model/Target.h"
#include "Model/Varying.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

namespace mlir::ad::codegen {

/// Where the private arrays are in a task's scratch memory: those of a fixed size first, and then
/// the stacks, which all have the same number of rows. Lanes are interleaved, so an element is a
/// vector. An array that only constants index is left out, for LLVM to keep in registers.
struct PrivateMemory {
  explicit PrivateMemory(kernel::ForallOp forall);

  /// In bytes. That of a stack is for one row of each.
  DenseMap<Value, int64_t> offsets;
  int64_t fixedBytes = 0, bytesPerRow = 0;
};

/// What a task gives its groups.
struct GroupContext {
  const Target &target;
  const PrivateMemory &memory;
  Value scratch;
  /// The rows that each stack has.
  Size stackRows;
  /// Emits code that leaves the group unless the stacks have so many rows.
  function_ref<void(const Size &)> requireRows;
  /// Emits code that counts cycles, and polls now and then.
  function_ref<void(int64_t)> spend;
};

/// A value that varies is a vector, and any other a scalar. Code runs only while a lane is on,
/// unless it is plain arithmetic.
class Group {
public:
  Group(Code &code, Library &library, kernel::ForallOp forall, const GroupContext &context);

  /// Runs the iterations from `first` on, in the lanes that `live` has on.
  void emit(ValueRange operands, const Size &first, Value live);

private:
  using Values = Code::Values;

  /// An index that grows by `stride` from each lane to the next.
  struct Ramp {
    Value first;
    int64_t stride;
  };

  // Group.cpp
  Value get(Value original) const { return values.lookup(original); }
  Value spread(Value original) { return lanes.broadcast(get(original)); }
  Type typeOf(Value original) const;
  /// The values of `from`, each as a vector if its place in `to` varies.
  Values pass(ValueRange from, ValueRange to);
  void emitOps(Block &block);
  void emitOp(Operation *op);
  void emitArithmetic(Operation *op);
  std::optional<Ramp> rampOf(Value index);
  void extendRamp(Operation *op);
  void emitCheck(kernel::CheckOp check);
  Value any(Value condition);
  /// The lanes that are on and meet a condition.
  Value onAnd(Value condition);
  /// `value` in the lanes that are on, and `otherwise` in the rest.
  Value whereOn(Value value, Value otherwise);
  Value greatest(Value index);

  // GroupControl.cpp
  Values emitUnder(Value inner, Block &block, ValueRange results);
  void emitIf(scf::IfOp op);
  void emitFor(scf::ForOp op);
  void emitDivergentFor(scf::ForOp op);
  void emitWhile(scf::WhileOp op);
  void spendOnStep(Operation *loop);
  Values zerosFor(ValueRange originals);

  // GroupMemory.cpp
  void allocate(Value array);
  Value privateOffsets(Value index);
  void emitLoad(memref::LoadOp op);
  void emitStore(memref::StoreOp op);
  void moveRow(Value row, Value array, Value offset, bool loads);

  Code &code;
  Library &library;
  Lanes lanes;
  Block &body;
  const GroupContext &context;
  Varying varying;
  /// An array's value is a pointer.
  IRMapping values;
  DenseMap<Value, Ramp> ramps;
  /// The lanes that are on, or null for all.
  Value mask;
  /// For a private array, the lanes that were on where it was made. The others never read it.
  DenseMap<Value, Value> owners;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_GROUP_H
