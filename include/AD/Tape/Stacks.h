// Tensors that hold the residuals of many steps.

#ifndef AD_TAPE_STACKS_H
#define AD_TAPE_STACKS_H

#include "AD/Builders/Sizes.h"

namespace mlir::ad {

/// How many entries a tape that doubles first has room for.
inline constexpr int64_t kFirstCapacity = 16;

Index countElements(ImplicitLocOpBuilder &builder, ArrayRef<OpFoldResult> sizes);

/// Reports the first value whose type no tensor can hold.
LogicalResult verifyStackable(ValueRange residuals);

/// A 1-D tensor that doubles when it is full, and the number of its elements in use.
struct FlatStack {
  Value elements, count;

  static FlatStack create(ImplicitLocOpBuilder &builder, Type element);

  /// Appends the elements of a scalar, a vector or a tensor.
  void push(ImplicitLocOpBuilder &builder, Value value);

  /// Writes them at `offset`, where there must be room.
  static Value write(ImplicitLocOpBuilder &builder, Value elements, Value offset, Value value);
  /// The value that was pushed when the count was `offset`.
  static Value read(ImplicitLocOpBuilder &builder, Value elements, Value offset, Type type,
                    ValueRange dynamicSizes);
};

/// The residuals of every step of a loop. One whose shape is the same in all steps has a tensor
/// with a row for each. Any other has a flat stack, and rows for its offset and its sizes.
class LoopTape {
public:
  /// `saved` are values of the body of `loop`.
  LoopTape(Operation *loop, ArrayRef<Value> saved);

  bool isRagged() const;

  /// The values that the loop must carry, with room for `capacity` steps.
  SmallVector<Value> create(ImplicitLocOpBuilder &builder, OpFoldResult capacity) const;
  /// The same with more room, given that the first `count` rows are in use.
  SmallVector<Value> grow(ImplicitLocOpBuilder &builder, ValueRange carries, Value count,
                          OpFoldResult capacity) const;
  /// The same with no room beyond the first `count` rows.
  SmallVector<Value> trim(ImplicitLocOpBuilder &builder, ValueRange carries, Value count) const;
  SmallVector<Value> write(ImplicitLocOpBuilder &builder, ValueRange carries, Value step) const;
  SmallVector<Value> read(ImplicitLocOpBuilder &builder, ValueRange carries, Value step) const;

private:
  struct Entry {
    Value value;
    Type type;
    Sizes sizes;
    bool isRagged;
  };
  SmallVector<Entry> entries;
};

} // namespace mlir::ad

#endif // AD_TAPE_STACKS_H
