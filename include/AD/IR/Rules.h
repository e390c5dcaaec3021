// The interfaces by which an op joins differentiation, and the builders that its rules are given.
//
// A rule reads an op of the source function, which it must not change, and emits into a new one.
// Builders take source values, and return and accept emitted ones.

#ifndef AD_IR_RULES_H
#define AD_IR_RULES_H

#include "AD/IR/Options.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/IRMapping.h"
#include "mlir/IR/OpDefinition.h"
#include "mlir/IR/PatternMatch.h"

namespace mlir::ad {

class FlowGraph {
public:
  virtual ~FlowGraph() = default;
  /// A change in `from` may change `to` by as much.
  virtual void addData(Value from, Value to) = 0;
  /// `from` decides `to`, but with a derivative of 0: a condition, a bound or a rounding.
  virtual void addControl(Value from, Value to) = 0;
};

/// Emits before the op that is being decomposed.
class DecomposeBuilder : public ImplicitLocOpBuilder {
public:
  explicit DecomposeBuilder(Location location)
      : ImplicitLocOpBuilder(location, location.getContext()) {}
  virtual ~DecomposeBuilder() = default;

  /// Whether the transform must handle a result of the op, or a value defined in its regions.
  virtual bool isActive(Value value) const = 0;
  /// Whether that transform is batching, and not differentiation.
  virtual bool isForBatch() const = 0;
  /// Whether an unused infinity or NaN stays out of the derivative.
  virtual bool hasStrongZero() const = 0;
  /// Erases the op, and returns success.
  LogicalResult replace(Operation *op, ValueRange values);
};

/// Emits into a new function, and knows what became of each source value.
class RuleBuilder : public ImplicitLocOpBuilder {
public:
  explicit RuleBuilder(Location location) : ImplicitLocOpBuilder(location, location.getContext()) {}
  virtual ~RuleBuilder() = default;

  Value lookup(Value source) const { return mapping.lookup(source); }
  SmallVector<Value> lookup(ValueRange sources) const {
    return llvm::map_to_vector(sources, [&](Value source) { return lookup(source); });
  }
  void map(Value source, Value emitted) { mapping.map(source, emitted); }
  void map(ValueRange sources, ValueRange emitted) { mapping.map(sources, emitted); }
  /// Emits a copy of a source op, and maps its results.
  Operation *copy(Operation *source);
  /// Emits a copy with other operands, and maps nothing.
  Operation *copyWith(Operation *source, ValueRange operands);

protected:
  IRMapping mapping;
};

/// `lookup` gives primal values. A null tangent is zero.
class JvpBuilder : public RuleBuilder {
public:
  using RuleBuilder::RuleBuilder;

  /// Whether the value lies on a path from a `wrt` argument to a result.
  virtual bool isActive(Value source) const = 0;
  virtual Value getTangent(Value source) const = 0;
  virtual Value getTangentOrZero(Value source) = 0;
  /// The primal must have been mapped. The tangent may be null.
  virtual void setTangent(Value source, Value tangent) = 0;
  /// Emits the JVP of all ops but the terminator. The arguments must have been mapped.
  virtual LogicalResult emitBlock(Block &source) = 0;
  virtual TieRule getTieRule() const = 0;
};

/// Emits the primal itself, and the linear part through `linear`. `lookup` gives a value in the
/// part that it belongs to.
class UnzipBuilder : public RuleBuilder {
public:
  explicit UnzipBuilder(Location location)
      : RuleBuilder(location), linear(location, location.getContext()) {}

  virtual bool isLinear(Value source) const = 0;
  /// The linear value, or a zero for one that only has the place of a linear value.
  virtual Value getLinearOrZero(Value source) = 0;
  /// Whether the op has no side effect, so that it may run again.
  virtual bool isRepeatable(Operation *source) const = 0;
  /// Splits all ops but the terminator between the two builders. Linear ops then refer to primal
  /// values directly, and the rule must route those that do not dominate them.
  virtual LogicalResult emitBlock(Block &source) = 0;

  ImplicitLocOpBuilder linear;
};

class LinearityCheck {
public:
  virtual ~LinearityCheck() = default;
  virtual bool isLinear(Value value) const = 0;
  /// The op adds or moves these, so each must be linear or zero.
  virtual void requireTerms(ValueRange terms) = 0;
  /// The op multiplies these, so exactly one must be linear, unless one is zero.
  virtual void requireFactors(Value lhs, Value rhs) = 0;
  /// The op is not linear in this.
  virtual void requireResidual(Value value) = 0;
};

/// `lookup` gives the values that are not linear. A null cotangent is zero.
class TransposeBuilder : public RuleBuilder {
public:
  using RuleBuilder::RuleBuilder;

  virtual bool isLinear(Value source) const = 0;
  /// The sum of what has been added so far, in the type of the source.
  virtual Value getCotangent(Value source) = 0;
  virtual Value getCotangentOrZero(Value source) = 0;
  /// Does nothing if the source is not linear or the cotangent is null.
  virtual void addCotangent(Value source, Value cotangent) = 0;
  /// The element type that the sum is kept in. It is f32 for a narrower value that gets several
  /// terms, and else the value's own.
  virtual Type getSumElement(Value source) = 0;
  /// The sum in that type, for a rule that updates it in place.
  virtual Value getSum(Value source) = 0;
  virtual Value getSumOrZero(Value source) = 0;
  /// Replaces the sum. Its elements may have either type.
  virtual void setCotangent(Value source, Value cotangent) = 0;
  /// The sizes of a tensor, linear or not.
  virtual SmallVector<OpFoldResult> getSizes(Value source) = 0;
  /// Emits the ops of a block that are not linear, and clears the cotangents of its values. This
  /// comes before `emitTranspose`.
  virtual void emitResiduals(Block &source) = 0;
  /// Transposes the linear ops of a block, last to first. The results of those that `isLeaf`
  /// keep their cotangents.
  virtual LogicalResult emitTranspose(Block &source,
                                      function_ref<bool(Operation *)> isLeaf = nullptr) = 0;
};

/// `lookup` gives a batched value with the batch as its first dimension, and any other as it is.
class BatchBuilder : public RuleBuilder {
public:
  using RuleBuilder::RuleBuilder;

  virtual bool isBatched(Value source) const = 0;
  virtual OpFoldResult getBatchSize() const = 0;
  /// The type that the value has, or will have, in the new function.
  virtual Type getEmittedType(Value source) const = 0;
  /// The value with a batch dimension, repeated if it had none.
  virtual Value getBatched(Value source) = 0;
  /// Batches all ops but the terminator. The arguments must have been mapped.
  virtual LogicalResult emitBlock(Block &source) = 0;
};

} // namespace mlir::ad

#include "AD/IR/Rules.h.inc"

namespace mlir::ad {
namespace detail {

template <auto Rule, size_t Position>
using ArgumentOf = typename llvm::function_traits<decltype(Rule)>::template arg_t<Position>;

template <auto Rule, typename Argument>
auto callRule(Operation *op, Argument &argument) {
  if constexpr (std::is_pointer_v<ArgumentOf<Rule, 0>>)
    return Rule(op, argument);
  else
    return Rule(cast<ArgumentOf<Rule, 0>>(op), argument);
}

/// The model that the second argument of `Rule` calls for.
template <auto Rule, auto Check, typename Argument = ArgumentOf<Rule, 1>>
struct Model;

template <auto Rule>
struct Model<Rule, nullptr, FlowGraph &> : FlowRule::FallbackModel<Model<Rule, nullptr>> {
  void addFlows(Operation *op, FlowGraph &graph) const { callRule<Rule>(op, graph); }
};

template <auto Rule>
struct Model<Rule, nullptr, DecomposeBuilder &>
    : DecomposeRule::FallbackModel<Model<Rule, nullptr>> {
  LogicalResult decompose(Operation *op, DecomposeBuilder &b) const {
    return callRule<Rule>(op, b);
  }
};

template <auto Rule>
struct Model<Rule, nullptr, JvpBuilder &> : JvpRule::FallbackModel<Model<Rule, nullptr>> {
  LogicalResult jvp(Operation *op, JvpBuilder &b) const { return callRule<Rule>(op, b); }
};

template <auto Rule>
struct Model<Rule, nullptr, UnzipBuilder &> : UnzipRule::FallbackModel<Model<Rule, nullptr>> {
  LogicalResult unzip(Operation *op, UnzipBuilder &b) const { return callRule<Rule>(op, b); }
};

template <auto Rule>
struct Model<Rule, nullptr, BatchBuilder &> : BatchRule::FallbackModel<Model<Rule, nullptr>> {
  LogicalResult batch(Operation *op, BatchBuilder &b) const { return callRule<Rule>(op, b); }
};

template <auto Rule, auto Check>
struct Model<Rule, Check, TransposeBuilder &> : TransposeRule::FallbackModel<Model<Rule, Check>> {
  void checkLinearity(Operation *op, LinearityCheck &check) const { callRule<Check>(op, check); }
  LogicalResult transpose(Operation *op, TransposeBuilder &b) const {
    return callRule<Rule>(op, b);
  }
};

} // namespace detail

/// Attaches a function `Rule(op, builder)` as the interface method that takes such a builder. A
/// transpose comes with a second function, `Check(op, LinearityCheck &)`.
template <auto Rule, auto Check = nullptr>
void attachRule(RegisteredOperationName name) {
  name.attachInterface<detail::Model<Rule, Check>>();
}

/// Attaches it to the op that is the type of its first argument, whose dialect must be loaded.
template <auto Rule, auto Check = nullptr>
void attachRule(MLIRContext *context) {
  attachRule<Rule, Check>(
      *RegisteredOperationName::lookup(TypeID::get<detail::ArgumentOf<Rule, 0>>(), context));
}

/// The JVP of an op that is linear in all its float operands: the same op on their tangents.
LogicalResult applyToTangents(Operation *op, JvpBuilder &builder);

/// The linearity of such an op.
void requireLinearOperands(Operation *op, LinearityCheck &check);

} // namespace mlir::ad

#endif // AD_IR_RULES_H
