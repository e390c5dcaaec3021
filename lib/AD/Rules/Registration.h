#ifndef AD_RULES_REGISTRATION_H
#define AD_RULES_REGISTRATION_H

#include "mlir/IR/DialectRegistry.h"

namespace mlir::ad {

/// Registers the `ad` dialect, the dialects that derived code uses, and the rules of their ops.
void registerRules(DialectRegistry &registry);

// One for each file. Each needs all of those dialects to be loaded.
void attachArithRules(MLIRContext *context);
void attachBufferizationRules(MLIRContext *context);
void attachComplexRules(MLIRContext *context);
void attachDialectRules(MLIRContext *context);
void attachElementwiseRules(MLIRContext *context);
void attachMathRules(MLIRContext *context);
void attachVectorDecomposeRules(MLIRContext *context);
void attachVectorRules(MLIRContext *context);

void attachFactorizationRules(MLIRContext *context);
void attachFourierRules(MLIRContext *context);
void attachScatterRules(MLIRContext *context);
void attachSolveRules(MLIRContext *context);
void attachSortingRules(MLIRContext *context);

void attachLinalgBatchRules(MLIRContext *context);
void attachLinalgDecomposeRules(MLIRContext *context);
void attachLinalgJvpRules(MLIRContext *context);
void attachLinalgTransposeRules(MLIRContext *context);
void attachRelayoutRules(MLIRContext *context);

void attachScfBranchRules(MLIRContext *context);
void attachScfDecomposeRules(MLIRContext *context);
void attachScfForallDecomposeRules(MLIRContext *context);
void attachScfForallRules(MLIRContext *context);
void attachScfLoopRules(MLIRContext *context);
void attachScfTransposeRules(MLIRContext *context);

void attachTensorBatchRules(MLIRContext *context);
void attachTensorDecomposeRules(MLIRContext *context);
void attachTensorRules(MLIRContext *context);

} // namespace mlir::ad

#endif // AD_RULES_REGISTRATION_H
