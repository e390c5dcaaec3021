// How the position of a scatter's update depends on its indices.

#ifndef AD_EXPORT_PLACEMENT_H
#define AD_EXPORT_PLACEMENT_H

#include "AD/Builders/Sizes.h"
#include "AD/Export/Evaluate.h"

namespace mlir::ad {

using Dims = SmallVector<int64_t>;

/// Some dimensions of the updates, which decide some dimensions of the position and no others.
struct Group {
  Dims from, to;
  /// The kept dimensions of the updates that it depends on too, as a label does on its row.
  Dims batch;
};

class Placement {
public:
  /// With `isOneGroup`, dimensions that are independent of each other still share a group.
  Placement(ImplicitLocOpBuilder &builder, Operation *scatter, bool isOneGroup);

  /// Whether a dimension is kept, and no group depends on it.
  bool isRow(int64_t updateDim) const;

  /// Emits the position of an update. A null index is 0.
  SmallVector<Value> emit(ArrayRef<Value> indices) const;

  /// For each element of the group's `batch` and `from`, in row-major order, its row-major position
  /// in `to`. Fails if that is not known before the program runs.
  std::optional<SmallVector<int64_t>> evaluate(const Group &group);

  ImplicitLocOpBuilder &b;
  Operation *op;
  Value updates, dest;
  Sizes updateSizes, destSizes;
  /// For each dimension of the updates, the one of the destination that takes its index as it is.
  SmallVector<std::optional<int64_t>> kept;
  /// Never empty. Each dimension that is not kept is in one.
  SmallVector<Group> groups;

private:
  Block &getBody() const { return op->getRegion(0).front(); }
  Dims findDependences(Value index) const;
  std::optional<SmallVector<int64_t>> evaluate(int64_t destDim, const Dims &over);
  std::optional<int64_t> findEqualIndex(int64_t destDim, const Dims &dependences);

  Evaluator evaluator;
};

/// The static sizes of some dimensions, with `ShapedType::kDynamic` for the others.
SmallVector<int64_t> getShape(const Sizes &sizes, ArrayRef<int64_t> dims);

/// The product of those sizes, which is infinite if one is dynamic.
double countElements(const Sizes &sizes, ArrayRef<int64_t> dims);

/// An `iree_linalg_ext.scatter`, or null if it cannot hold this one.
Value createIreeScatter(const Placement &placement);

} // namespace mlir::ad

#endif // AD_EXPORT_PLACEMENT_H
