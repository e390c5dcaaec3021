ad_library(ADTransforms
  Batch.cpp BatchLoops.cpp BatchPlan.cpp
  CustomRules.cpp DeadCode.cpp Decompose.cpp Derivation.cpp Derive.cpp Encodings.cpp Guards.cpp
  Jvp.cpp LinearSizes.cpp Lower.cpp Passes.cpp PlainProducts.cpp Program.cpp Requests.cpp
  SelectedUpdates.cpp Sides.cpp SingularPart.cpp Singularities.cpp Tapes.cpp Transpose.cpp Unzip.cpp
  LINK ADExport ADImport ADRules
  DEPENDS ADPassesIncGen)
