// Builds an `scf.forall`, and takes one apart.

#ifndef AD_BUILDERS_FORALL_H
#define AD_BUILDERS_FORALL_H

#include "AD/Builders/Loops.h"

namespace mlir::ad {

/// Builds the body first, and learns the results from it.
class ForallBuilder {
public:
  /// The builder emits into the body from now until the loop is finished.
  ForallBuilder(ImplicitLocOpBuilder &builder, const Sizes &lower, const Sizes &upper,
                const Sizes &steps);

  ValueRange getCounters() { return draft.getBody()->getArguments(); }
  /// The trip count of each counter.
  const Sizes &getCounts() const { return counts; }

  /// Emits `action` before the loop.
  template <typename Action>
  auto outside(Action action) {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPoint(draft);
    return action();
  }

  /// The next result is `whole` with a slice from each iteration, or as it is if `part` is null.
  void insert(Value part, Value whole, const Sizes &offsets, const Sizes &sizes,
              const Sizes &strides);
  /// The next result has a dimension for each counter, and then those of `value`, which are static.
  void stack(Value value);

  /// The builder goes on after the loop.
  SmallVector<Value> finish();

private:
  struct Output {
    Value part, whole;
    Sizes offsets, sizes, strides;
  };

  ImplicitLocOpBuilder &builder;
  scf::ForallOp draft;
  Sizes counts;
  std::vector<Output> outputs;
};

/// Sequential loops over the steps of a parallel one.
SmallVector<Value> createSequential(ImplicitLocOpBuilder &builder, LoopLikeOpInterface op,
                                    ValueRange inits,
                                    function_ref<SmallVector<Value>(ValueRange, ValueRange)> body);

/// Replaces the loop by `scf.for` ops.
void makeSequential(scf::ForallOp loop);

} // namespace mlir::ad

#endif // AD_BUILDERS_FORALL_H
