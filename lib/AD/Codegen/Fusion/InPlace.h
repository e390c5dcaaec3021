#ifndef AD_CODEGEN_FUSION_INPLACE_H
#define AD_CODEGEN_FUSION_INPLACE_H

#include "Fusion/NestProgram.h"

namespace mlir::ad::codegen {

/// Lets a nest in a loop's body overwrite the carry that it alone reads, element for element. Two
/// buffers that take turns would crowd the cache.
void updateCarriesInPlace(NestProgram &program, Block &block);

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_INPLACE_H
