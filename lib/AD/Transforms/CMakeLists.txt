ad_library(ADTransforms
  Batch.cpp BatchLoops.cpp BatchPlan.cpp
  CustomRules.cpp DeadCode.cpp Decompose.cpp Derivation.cpp Derive.cpp Guards.cpp Jvp.cpp
  LinearSizes.cpp Lower.cpp Passes.cpp Program.cpp Requests.cpp Sides.cpp SingularPart.cpp
  SelectedUpdates.cpp Singularities.cpp Tapes.cpp Transpose.cpp Unzip.cpp
  LINK ADRules
  DEPENDS ADPassesIncGen)
