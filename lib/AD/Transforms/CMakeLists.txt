ad_library(ADTransforms
  Batch.cpp CustomRules.cpp Derivation.cpp Derive.cpp Jvp.cpp Lower.cpp Passes.cpp Program.cpp
  Requests.cpp SharedResults.cpp Tapes.cpp Transpose.cpp Unzip.cpp Workarounds.cpp
  LINK ADAnalysis ADRules
  DEPENDS ADPassesIncGen)
