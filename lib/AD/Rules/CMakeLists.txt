ad_library(ADRules
  Arith.cpp Bufferization.cpp Complex.cpp Dialect.cpp Elementwise.cpp Factorizations.cpp Fourier.cpp
  LinalgBatch.cpp
  LinalgDecompose.cpp LinalgJvp.cpp LinalgOutputs.cpp LinalgTranspose.cpp Math.cpp Matrices.cpp
  Registration.cpp Relayout.cpp Scatters.cpp Solves.cpp Sorting.cpp
  ScfBranches.cpp ScfCheckpoints.cpp ScfDecompose.cpp ScfLoops.cpp ScfTranspose.cpp Tensor.cpp
  TensorBatch.cpp TensorDecompose.cpp Vector.cpp VectorDecompose.cpp
  ScfForall.cpp ScfForallDecompose.cpp
  LINK ADAlgorithms ADTape)
