// What an `ad_kernel.launch` does, read from its body.

#ifndef AD_CODEGEN_MODEL_LAUNCH_H
#define AD_CODEGEN_MODEL_LAUNCH_H

#include "Model/Schedule.h"

namespace mlir::ad::codegen {

struct Launch {
  explicit Launch(kernel::LaunchOp op);

  /// An array that only the kernel sees. It holds the rows of one tile.
  struct Local {
    Value array;
    Rows rows;
    /// In the task's scratch memory, which the emitter lays out.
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
  Layout layoutOf(Value array) const;

  /// Whether every tile has the full height.
  bool hasWholeTiles() const;
  /// The tile from `start`. `height` is called only if it may not be a whole one.
  Tile tileAt(const Size &start, function_ref<Size()> height, const Target &target) const;
  /// The most steps that one tile has.
  Size highestTile() const { return double(tile) < steps.estimate() ? tile : steps; }

  kernel::NestOp opOf(const Nest &stage) const { return nests[&stage - stages.data()]; }
  bool mayFail() const;

  kernel::LaunchOp launch;
  ExprPool pool;
  SmallVector<Nest, 1> stages;
  /// The op of each stage.
  SmallVector<kernel::NestOp, 1> nests;
  SmallVector<Local> locals;
  SmallVector<Partial> partials;
  /// The loop that tasks divide, and the multiple of it that they divide at.
  Size steps = 1;
  int64_t granule = 1, tile = 0;

private:
  void findPartials();
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_LAUNCH_H
