// Lays out buffers in one block of memory.

#ifndef AD_CODEGEN_EMIT_OFFSETS_H
#define AD_CODEGEN_EMIT_OFFSETS_H

#include "mlir/Support/LLVM.h"

namespace mlir::ad::codegen {

/// A buffer that is needed from step `first` to step `last`.
struct Lifetime {
  int64_t first, last, bytes;
  int64_t offset = 0;
};

/// The room for a buffer: whole cache lines, and a few more where neighbours would otherwise
/// compete for the same cache sets.
int64_t paddedBytes(int64_t bytes);

/// Sets each `offset` so that buffers that live together are apart. Returns the total size.
int64_t assignOffsets(MutableArrayRef<Lifetime> buffers);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_EMIT_OFFSETS_H
