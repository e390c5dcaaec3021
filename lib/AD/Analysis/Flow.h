// Which values depend on which: activity, linearity and batching are all this question.

#ifndef AD_ANALYSIS_FLOW_H
#define AD_ANALYSIS_FLOW_H

#include "AD/Analysis/HiddenState.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/SymbolTable.h"

#include <map>
#include <set>

namespace mlir::ad {

class FlowGraph;

enum class Flow {
  /// What carries a derivative. A custom rule is opaque.
  Derivative,
  /// The same, but from `ad.zero` too, and through the function that a custom rule calls.
  Linear,
  /// Every dependence of one value on another, other than on its sizes.
  Any,
};

/// Ascending positions of arguments or results. One past the last stands for memory.
using Positions = SmallVector<int64_t>;

/// Each value that was reached, with the value that the search started from.
using Reached = DenseMap<Value, Value>;

/// Searches one function at a time, and looks through calls by summaries, which it keeps.
class FlowAnalysis {
public:
  explicit FlowAnalysis(SymbolTable &symbols) : state(symbols), symbols(symbols) {}

  /// The values that depend on the given arguments. Memory is the null value.
  Reached findDependents(func::FuncOp function, ArrayRef<int64_t> arguments, Flow flow);
  Reached findDependents(func::FuncOp function, ValueRange sources, Flow flow);

  /// The values that the given results depend on, by paths that stay `within` some values if given.
  Reached findSources(func::FuncOp function, ArrayRef<int64_t> results, Flow flow,
                      const Reached *within = nullptr);

  Positions getDependentResults(func::FuncOp function, const Positions &arguments, Flow flow);

  /// The function with a body that a search looks through at `op`, or null.
  func::FuncOp getTransparentCallee(Operation *op, Flow flow) const;

  HiddenState state;

private:
  class Search;
  using Query = std::tuple<Operation *, Flow, bool, Positions>;

  Positions summarize(const Query &query);

  SymbolTable &symbols;
  std::map<Query, Positions> summaries;
  /// For recursion: the summaries of the current round, and the guesses that it started from.
  std::map<Query, Positions> guesses;
  std::set<Query> visited;
  bool usedGuess = false, changedGuess = false;
};

/// The flows between the values of one op, by its rule or else from every input to every output.
void addOwnFlows(Operation *op, FlowGraph &graph);

/// The positions of the values that were reached.
Positions getReached(ValueRange values, const Reached &reached);

} // namespace mlir::ad

#endif // AD_ANALYSIS_FLOW_H
