// The residuals of recursive functions, whose tape is a tree.

#ifndef AD_TRANSFORMS_RECURSION_H
#define AD_TRANSFORMS_RECURSION_H

#include "AD/Support/Residuals.h"
#include "AD/Transforms/Program.h"

namespace mlir::ad {

/// Unzipped functions that call each other. The only residual of such a call is a frame: the place
/// of the callee's residuals in flat stacks, one for each element type, that all calls share.
class Recursion {
public:
  /// The last result of the primal and the first argument of the linear function are the frame.
  /// Both lack a terminator, and the linear one still uses the primal's values.
  void add(func::FuncOp primal, ValueRange primalResults, func::FuncOp linear,
           ValueRange linearResults);

  /// Completes all the functions. Returns how others call `entry`, which is one of them.
  std::optional<Unzipped> finish(Program &program, const Unzipped &entry);

private:
  struct Member {
    func::FuncOp primal, linear;
    SmallVector<Value> primalResults, linearResults;
  };
  SmallVector<Member> members;
};

} // namespace mlir::ad

#endif // AD_TRANSFORMS_RECURSION_H
