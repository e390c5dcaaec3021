ad_library(ADTransforms
  Batch.cpp BufferCopies.cpp CustomRules.cpp Decompose.cpp Derivation.cpp Derive.cpp Guards.cpp
  Jvp.cpp LinearSizes.cpp Lower.cpp Passes.cpp Program.cpp Requests.cpp Sides.cpp Singularities.cpp
  SingularPart.cpp Tapes.cpp Transpose.cpp Unzip.cpp Workarounds.cpp
  LINK ADAnalysis ADRules
  DEPENDS ADPassesIncGen)
