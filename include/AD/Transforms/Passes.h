// Differentiation, as passes and as library calls.

#ifndef AD_TRANSFORMS_PASSES_H
#define AD_TRANSFORMS_PASSES_H

#include "AD/IR/Options.h"
#include "AD/IR/Signatures.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/PassManager.h"

#include <optional>

namespace mlir::ad {

/// The compiler that takes derived code next.
enum class Consumer { Any, Iree };

struct DifferentiateOptions {
  TieRule ties = TieRule::Split;
  /// Whether 0 times anything is 0 in the chain rule.
  bool strongZero = true;
  /// Whether the output holds upstream dialects only. If not, it keeps `ad.scale`,
  /// `ad.scatter_add` and `ad.barrier`, for a back end that knows them.
  bool lowerLinearOps = true;
  /// Whether derived code asserts, with the source location, that the chain rule neither gives a
  /// NaN nor absorbs an infinity.
  bool checkNumerics = false;
  /// Whether derived code must make no NaN on purpose, since what runs it stops at one.
  bool avoidsNaN = false;
  /// For IREE, a large scatter becomes an op of its dialect `iree_linalg_ext`.
  Consumer consumer = Consumer::Any;

  bool trapsNaN() const { return checkNumerics || avoidsNaN; }
  /// Otherwise a zero that meets a pole is an error or a NaN anyway.
  bool watchesPoles() const { return strongZero && !trapsNaN(); }
};

/// Registers the `ad` dialect, the dialects that derived code uses, and their rules.
void registerDifferentiation(DialectRegistry &registry);

/// Registers `--ad-derive`, `--ad-differentiate`, the passes for its stages, and those that prepare
/// a program for it.
void registerDifferentiationPasses();

/// Adds the passes that resolve every request of a module. They keep public functions, and the
/// private ones that those still use or that nothing used.
void buildDifferentiatePipeline(OpPassManager &manager, const DifferentiateOptions &options = {});

/// Adds the public function `<name>_<mode>`, which holds one request on `function`, to its module.
/// `wrt` defaults to every float argument. With `result`, the other results have no derivative.
FailureOr<func::FuncOp> derive(func::FuncOp function, Mode mode,
                               std::optional<ArrayRef<int64_t>> wrt = std::nullopt,
                               std::optional<int64_t> result = std::nullopt);

/// Whether an op that depends on the `varied` arguments may have an infinite slope at a finite
/// operand. The function must hold no request.
bool mayMeetPole(func::FuncOp function, ArrayRef<int64_t> varied);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_PASSES_H
