// Turns `ad_kernel.launch` ops into functions, and calls of them.

#ifndef AD_CODEGEN_EMIT_KERNEL_H
#define AD_CODEGEN_EMIT_KERNEL_H

#include "Emit/Stage.h"
#include "IR/KernelOps.h"

namespace mlir::ad::codegen {

/// What a launch does, read from its body.
struct KernelPlan {
  KernelPlan(kernel::LaunchOp launch, const Target &target);

  /// An array that only the kernel sees. It holds the rows of one tile.
  struct Local {
    Value array;
    Rows rows;
    Size offset;
  };
  /// An array that every task adds to. All but the first task have a copy of their own.
  struct Partial {
    Value array;
    Combiner combiner;
    TypedAttr init;
    Size offset;
  };

  /// The block argument that `array` stands for, or null for a local.
  static Value argumentOf(Value array);
  static Shape shapeOf(Value array);
  Shape tileShapeOf(const Local &local) const;
  Layout layoutOf(const Local &local) const;
  /// How many tasks are worth starting.
  Size mostTasks(Code &code) const;
  bool mayFail() const;

  kernel::LaunchOp launch;
  ExprPool pool;
  SmallVector<Nest, 1> stages;
  SmallVector<Local> locals;
  SmallVector<Partial> partials;
  /// The loop that tasks divide, and the multiple of it that they divide at.
  Size steps = 1;
  int64_t granule = 1, tile = 0;
  /// Offsets in a task's scratch memory are in bytes.
  Size panelOffset = 0, scratchBytes = 0;
  /// For each stage.
  SmallVector<double> cyclesPerIteration;

private:
  void findPartials();
  void chooseLocalLayout(const Target &target);
  void layOutScratch();

  /// Whether locals with short rows keep the rows of a tile side by side, in the lanes of vectors.
  bool interleavesRows = false;
};

class KernelEmitter {
public:
  KernelEmitter(Library &library, const Target &target, bool profiles)
      : library(library), target(target), profiles(profiles) {}

  /// `operands` are pointers to dense arrays, and scalars. `closure` has a word for each.
  void emitLaunch(Code &code, kernel::LaunchOp launch, ValueRange operands, Value closure);

private:
  func::FuncOp taskOf(Code &code, KernelPlan &plan);
  void combinePartials(Code &code, KernelPlan &plan, ValueRange operands, Value tasks);
  void reportProfile(Code &code, KernelPlan &plan, StringRef name);

  Library &library;
  const Target &target;
  bool profiles;
  /// By the hash of the body, so that equal kernels are compiled once.
  std::multimap<size_t, std::pair<kernel::LaunchOp, func::FuncOp>> emitted;
};

/// Emits the body of the `AdTask` for `plan`.
void emitTask(Code &code, Library &library, const Target &target, KernelPlan &plan);

/// "file:line:column", or nothing.
std::string describeLocation(Location loc);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_KERNEL_H
