// The transforms of whole functions, for one request.

#ifndef AD_TRANSFORMS_DERIVATION_H
#define AD_TRANSFORMS_DERIVATION_H

#include "AD/Analysis/Calls.h"
#include "AD/Analysis/Linearity.h"
#include "AD/Builders/Sizes.h"
#include "AD/IR/Rules.h"
#include "AD/Transforms/Program.h"

#include "llvm/ADT/ScopeExit.h"

namespace mlir::ad {

/// Each transform takes a prepared function, leaves it as it is, and makes a private one, once for
/// each choice of positions. It returns null after an error.
class Derivation {
public:
  explicit Derivation(Program &program)
      : program(program), flows(program.symbols), calls(program.symbols) {}

  /// Takes the arguments, then the tangents of `wrt`. Returns the results, then the tangents of
  /// `results`.
  func::FuncOp jvp(func::FuncOp function, const Positions &wrt, const Positions &results);

  /// The results that depend on `linear` are linear, and so are those in `terms`, which may be 0.
  std::optional<Unzipped> unzip(func::FuncOp function, const Positions &linear,
                                const Positions &terms = {});

  /// A linear function that takes the primal's arguments in place of its residuals.
  func::FuncOp recompute(Unzipped parts);

  /// Takes the other arguments, the dynamic sizes of `linear`, then the cotangents of `results`.
  /// Returns the cotangents of `linear`.
  func::FuncOp transpose(func::FuncOp function, const Positions &linear, const Positions &results);

  /// The arguments in `batched`, and the results that depend on them, get a first dimension.
  func::FuncOp batch(func::FuncOp function, const Positions &batched, int64_t size);

  /// A copy in which the ops that depend on `linear` are decomposed, and checked to be linear.
  func::FuncOp decomposeLinear(func::FuncOp function, const Positions &linear);

  /// Whether the sizes of a function's linear values are known without computing those values.
  bool hasResidualSizes(func::FuncOp function, const Positions &linear);
  /// An equal function of which that holds. It also takes the dynamic sizes of `linear`, last.
  func::FuncOp addResidualSizes(func::FuncOp function, const Positions &linear);

  /// Call this before emitting a function, and keep the result until that is done. A recursive
  /// function calls others that are incomplete, so all are simplified when the last one is.
  [[nodiscard]] auto beginEmitting() {
    ++depth;
    return llvm::scope_exit([this] {
      if (--depth == 0)
        simplifyEmitted();
    });
  }
  /// Ends a function that a transform made.
  void finish(func::FuncOp function, ValueRange results);

  Program &program;
  FlowAnalysis flows;
  CallGraph calls;
  /// Whether inner derivatives always take their careful version.
  bool isRetry = false;
  /// Whether a JVP leaves `ad.zero` and `ad.sized` in place, since its function is a JVP too.
  bool keepsMarkers = false;

private:
  friend class Unzipper;
  using Key = std::tuple<Operation *, Positions, Positions>;

  enum class Purpose { Jvp, Linear, Batch };

  /// A copy in which each active op is decomposed as far as its rules go.
  func::FuncOp decompose(func::FuncOp function, function_ref<Reached(func::FuncOp)> findActive,
                         Purpose purpose);
  void inlineCallsInLoops(func::FuncOp function);
  void simplifyEmitted();

  int depth = 0;
  SmallVector<func::FuncOp> emitted;
  std::map<Key, func::FuncOp> jvps, transposes, batches, linearCopies;
  std::map<Key, Unzipped> unzips;
  /// The functions in which no op has both linear results and others that are used.
  DenseSet<Operation *> unzipped;
};

/// Drops what a transform emitted twice, or in vain.
void simplifyDerived(func::FuncOp function, CallGraph &calls);

/// Applies an op's `DecomposeRule` as if all of it were active.
void decomposeAlways(Operation *op);

/// The JVP of a call with a custom rule.
LogicalResult emitCustomJvp(Derivation &derivation, Operation *op, JvpBuilder &builder);

/// The transpose of an `ad.custom_transpose`.
LogicalResult emitCustomTranspose(Derivation &derivation, CustomTransposeOp op,
                                  TransposeBuilder &builder);

/// The sizes of a linear tensor, from values that are not linear. `lookup` gives what was emitted
/// for those. Fails after an error.
FailureOr<Sizes> getLinearSizes(ImplicitLocOpBuilder &builder, Value source,
                                const Linearity &linearity, function_ref<Value(Value)> lookup);

template <typename Range>
auto select(Range &&range, ArrayRef<int64_t> positions) {
  using Element = std::conditional_t<std::is_convertible_v<decltype(range[0]), Type>, Type, Value>;
  return llvm::map_to_vector<6>(positions, [&](int64_t i) -> Element { return range[i]; });
}

/// The positions below `count` that are not in `positions`.
Positions getOthers(ArrayRef<int64_t> positions, int64_t count);

/// The positions of the types that have tangents.
Positions getFloats(TypeRange types);

template <typename Element, typename... Ranges>
SmallVector<Element> join(Ranges &&...ranges) {
  SmallVector<Element> joined;
  (llvm::append_range(joined, ranges), ...);
  return joined;
}

/// Ends a function with a return of these values, and sets its type to match its entry block.
void finishFunction(func::FuncOp function, ValueRange results);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_DERIVATION_H
