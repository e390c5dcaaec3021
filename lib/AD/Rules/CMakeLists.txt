ad_library(ADRules
  Arith.cpp Complex.cpp Dialect.cpp Elementwise.cpp LinalgBatch.cpp LinalgDecompose.cpp
  LinalgJvp.cpp LinalgOutputs.cpp LinalgTranspose.cpp Math.cpp Registration.cpp Relayout.cpp
  ScfBranches.cpp ScfCheckpoints.cpp ScfDecompose.cpp ScfLoops.cpp ScfTranspose.cpp Tensor.cpp
  TensorBatch.cpp TensorDecompose.cpp Vector.cpp VectorDecompose.cpp
  ScfForall.cpp ScfForallDecompose.cpp
  LINK ADTape)
