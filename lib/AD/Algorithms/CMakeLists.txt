ad_library(ADAlgorithms
  Factorizations.cpp Fourier.cpp Invariants.cpp Jacobi.cpp Lowering.cpp Number.cpp Procedure.cpp
  Shapes.cpp Solves.cpp Sorting.cpp
  LINK ADBuilders)
