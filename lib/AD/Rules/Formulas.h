// Turns formulas into rules, for ops on scalars and vectors.

#ifndef AD_RULES_FORMULAS_H
#define AD_RULES_FORMULAS_H

#include "AD/Builders/Scalars.h"
#include "AD/IR/Rules.h"

namespace mlir::ad {

using UnaryFormula = Tangent (*)(Scalar x, Scalar y, Tangent dx);
using BinaryFormula = Tangent (*)(Scalar a, Scalar b, Scalar y, Tangent da, Tangent db);

/// Emits the op, and the tangent of its result `y`. A formula on floats narrower than f32 is
/// evaluated in f32, unless it `isExact`.
LogicalResult applyFormula(Operation *op, JvpBuilder &builder, UnaryFormula formula, bool isExact);
LogicalResult applyFormula(Operation *op, JvpBuilder &builder, BinaryFormula formula, bool isExact);

inline SmallVector<OpFoldResult> lookup(RuleBuilder &b, ArrayRef<OpFoldResult> sources) {
  return llvm::map_to_vector<6>(sources, [&](OpFoldResult source) -> OpFoldResult {
    auto value = dyn_cast<Value>(source);
    return value ? b.lookup(value) : source;
  });
}

inline Scalar getPrimal(RuleBuilder &b, Value source) { return {b, b.lookup(source)}; }
inline Tangent getTangent(JvpBuilder &b, Value source) { return {b, b.getTangent(source)}; }
inline Tangent getCotangent(TransposeBuilder &b, Value source) {
  return {b, b.getCotangent(source)};
}

/// Adds `formula()` to the cotangent of a value if that is linear.
inline void addIfLinear(TransposeBuilder &b, Value source, function_ref<Tangent()> formula) {
  if (b.isLinear(source))
    b.addCotangent(source, formula().getValue());
}

/// The flows of an op whose derivative is 0 wherever it has one.
void addControlFlows(Operation *op, FlowGraph &graph);

/// The flows of an op that reinterprets bits. They are data, so that their return as a float is
/// an error.
void addBitFlows(Operation *op, FlowGraph &graph);

template <typename Formula, bool isExact>
LogicalResult applyFormulaOfType(Operation *op, JvpBuilder &builder) {
  return applyFormula(op, builder, +Formula(), isExact);
}

/// Attaches a rule that takes any op to each of `Ops`.
template <auto Rule, auto Check, typename... Ops>
void attachToOps(MLIRContext *context) {
  (attachRule<Rule, Check>(*RegisteredOperationName::lookup(TypeID::get<Ops>(), context)), ...);
}

template <auto Rule, typename... Ops>
void attachTo(MLIRContext *context) {
  attachToOps<Rule, nullptr, Ops...>(context);
}

template <typename Op, typename Formula>
void attachFormula(MLIRContext *context, Formula) {
  attachTo<applyFormulaOfType<Formula, false>, Op>(context);
}

/// For a formula that only adds or selects tangents.
template <typename Op, typename Formula>
void attachExactFormula(MLIRContext *context, Formula) {
  attachTo<applyFormulaOfType<Formula, true>, Op>(context);
}

/// Attaches the transpose of an op that is linear in all its float operands.
template <auto Rule>
void attachLinearRule(MLIRContext *context) {
  attachRule<Rule, requireLinearOperands>(context);
}

} // namespace mlir::ad

#endif // AD_RULES_FORMULAS_H
