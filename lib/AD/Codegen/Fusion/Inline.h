// The limits on moving work from one nest into another.

#ifndef AD_CODEGEN_FUSION_INLINE_H
#define AD_CODEGEN_FUSION_INLINE_H

#include "Fusion/NestProgram.h"

namespace mlir::ad::codegen {

/// Larger nests spill registers, and these limits keep fusion linear in the size of a program.
constexpr size_t maxNestExpressions = 300;
constexpr size_t maxNestArrays = 24;
bool fitsOneNest(const Nest &nest);

/// True if each iteration reads no element of `destination` but the one that it then replaces.
bool readsOnlyWhatItWrites(const Nest &nest, const Write &write, Value destination);

/// A read that moves past the update of its tensor forces a copy of the whole tensor.
class InPlaceUpdates {
public:
  InPlaceUpdates(NestProgram &program, Block &block);
  /// True if `nest`, where it stands, reads `tensors` before they are updated.
  bool allowReads(const Nest &nest, ArrayRef<Value> tensors) const;

private:
  NestProgram &program;
  DenseMap<Operation *, int64_t> positions;
  DenseMap<Value, int64_t> firstUpdate;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_INLINE_H
