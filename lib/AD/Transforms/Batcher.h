// Applies a function to a whole batch: each op by its rule, or else in a loop over the batch.

#ifndef AD_TRANSFORMS_BATCHER_H
#define AD_TRANSFORMS_BATCHER_H

#include "AD/Transforms/BatchPlan.h"
#include "AD/Transforms/Derivation.h"

namespace mlir::ad {

/// The operands of an op, and the values from outside that its regions use.
SetVector<Value> getInputs(Operation *op);

class Batcher final : public BatchBuilder {
public:
  Batcher(Derivation &derivation, Location location, Reached batched, int64_t staticSize)
      : BatchBuilder(location), derivation(derivation), batched(std::move(batched)),
        staticSize(staticSize), plan(derivation.flows, derivation.calls, staticSize) {}

  bool isBatched(Value value) const override { return batched.contains(value); }
  OpFoldResult getBatchSize() const override { return size; }

  Type getEmittedType(Value value) const override {
    return isBatched(value) ? getBatchType(value.getType(), staticSize) : value.getType();
  }

  Value getBatched(Value value) override;
  LogicalResult emitBlock(Block &block) override;

  /// Runs a function's body as one parallel loop, if that is best. A tape then stays in the
  /// iteration that makes it, and may have another length in each.
  LogicalResult emitFunction(Block &body);

  OpFoldResult size;
  bool hasFailed = false;

private:
  bool prefersLoop(ArrayRef<Operation *> ops);

  /// The strong zero keeps the side that is not taken out of a derivative.
  bool prefersSelect(scf::IfOp branch) const;
  LogicalResult emitSelect(scf::IfOp branch);

  /// Maps the batched values that the ops give others.
  void emitParallelLoop(ArrayRef<Operation *> ops);
  LogicalResult emitOp(Operation *op);
  LogicalResult applyRule(Operation *op);
  LogicalResult emitCall(Operation *call);
  Operation *emitLike(Operation *call, ValueRange operands, TypeRange types);

  /// The rules are batched along with the function, but only once one of them is needed.
  LogicalResult emitCustomCall(Operation *call);
  SmallVector<Type> getBatchTypes(TypeRange types) const;
  Operation *runOn(Operation *op, ArrayRef<Value> inputs, function_ref<Value(Value)> getElement);
  void emitSequentialLoop(Operation *op, ArrayRef<Value> inputs, ArrayRef<Value> results);

  /// Runs the op on each element. Large ops take turns: each fills the machine, and reverse mode
  /// need not run a sequential loop again.
  LogicalResult emitLoop(Operation *op, ArrayRef<Value> inputs);

  /// The dynamic sizes of a result are known once its first element is, and the rest must agree.
  Value fitRows(Value rows, Value row, Value element);

  Derivation &derivation;
  Reached batched;
  int64_t staticSize;
  BatchPlan plan;
};

} // namespace mlir::ad

#endif // AD_TRANSFORMS_BATCHER_H
