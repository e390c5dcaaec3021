// A nest's accesses as strides through memory.

#ifndef AD_CODEGEN_MODEL_LOOPSPACE_H
#define AD_CODEGEN_MODEL_LOOPSPACE_H

#include "Model/Nest.h"

#include "llvm/ADT/MapVector.h"

namespace mlir::ad::codegen {

/// Where the elements of an array are, counted in elements from its first.
struct Layout {
  Shape sizes, strides;
  static Layout dense(const Shape &sizes) { return {sizes, rowMajorStrides(sizes)}; }
};
using LayoutOf = function_ref<Layout(Value)>;

/// An address: `offset`, plus each loop counter times its stride, plus the `irregular` terms.
struct Access {
  Value array;
  Size offset;
  Shape strides;
  /// Other expressions, such as a loaded index, each with its stride.
  SmallVector<std::pair<Expr, Size>, 1> irregular;
  /// The indices that may be out of range, each with its limit.
  SmallVector<std::pair<Expr, Size>, 1> guarded;

  LoopSet irregularLoops() const;
  /// The loops that the address depends on.
  LoopSet loops() const;
  bool isContiguousIn(unsigned loop) const {
    return strides[loop] == 1 && !(irregularLoops() & loopBit(loop));
  }
  /// As for one coordinate of each point, which whole vectors and shuffles can load.
  bool hasShortStrideIn(unsigned loop) const {
    return (strides[loop] == 3 || strides[loop] == 4) && !(irregularLoops() & loopBit(loop));
  }
  bool alternatesIn(unsigned loop) const {
    return strides[loop] == 2 && !(irregularLoops() & loopBit(loop));
  }
};

/// The part of a nest's swept loop that runs at one time. It is never empty.
struct Tile {
  Size start, height;
  double typicalHeight;
  /// A bound on `height` that is known when the task starts.
  Size most = height;
};

struct LoopSpace {
  /// Loops that step through memory as one become one: the inner takes the product of the sizes,
  /// and the outer keeps its number, with size 1.
  LoopSpace(const Nest &nest, LayoutOf layoutOf, std::optional<Tile> tile = {});

  /// The loops that are not of size 1.
  SmallVector<unsigned> loops() const;
  /// The same, with long strides first.
  SmallVector<unsigned> loopsByStride() const;
  /// How many elements `access` reaches, roughly.
  double footprint(const Access &access) const;

  Shape sizes;
  /// Like `sizes`, for the highest tile.
  Shape bounds;
  /// Like `sizes`, for cost models.
  SmallVector<double> estimates;
  /// For each loop of the nest, the loop that now does its work.
  SmallVector<unsigned> coalescedInto;
  llvm::MapVector<Expr, Access> reads;
  SmallVector<Access> writes;
  /// The expressions whose values are needed, operands first. An index that only adds strides to
  /// an address is not among them.
  SmallVector<Expr> computed;

private:
  void findComputed(const Nest &nest);
  void coalesce();
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_LOOPSPACE_H
