// Keeps a derivative at a pole or a kink right or NaN, at no cost to the points that meet none.
//
// A JVP that is at risk is derived twice. The first version is about as fast as any JVP, but gives
// NaN wherever it may be wrong. The second runs only then, and tells exact zeros from the others.

#ifndef AD_TRANSFORMS_SINGULARITIES_H
#define AD_TRANSFORMS_SINGULARITIES_H

#include "AD/Analysis/Poles.h"
#include "AD/Transforms/Program.h"

namespace mlir::ad {

/// The directions in which the linear part of a JVP will run.
enum class Sweeps { Forward, Reverse, Both };

struct Jvps {
  /// Null after an error.
  func::FuncOp first;
  /// Null if `first` is all that is needed.
  func::FuncOp retry;
};

/// The JVPs of a prepared function. Without `sweeps`, the caller cannot retry.
Jvps deriveJvps(Program &program, func::FuncOp function, const Positions &wrt,
                std::optional<Sweeps> sweeps);

/// Gives `first`, or what `retry` emits if that has a NaN.
SmallVector<Value> createRetry(Program &program, ImplicitLocOpBuilder &builder, ValueRange first,
                               bool isForward, function_ref<SmallVector<Value>()> retry);

/// A copy of a JVP that gives NaN wherever an inexact zero may have absorbed a pole or a kink.
func::FuncOp makeWary(Program &program, const PoleContext &jvp, Sweeps sweeps);

/// A copy of a JVP that gives NaN just where one has. Its last `count` results are the tangents.
/// Null after an error.
func::FuncOp addSingularPart(Program &program, const PoleContext &jvp, size_t count);

/// A copy of a function, and of all that it uses, in which `abs` has the slope `side` at 0.
func::FuncOp makeOneSided(Program &program, func::FuncOp function, int side);

} // namespace mlir::ad

#endif // AD_TRANSFORMS_SINGULARITIES_H
