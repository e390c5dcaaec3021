ad_library(ADBuilders
  Accumulate.cpp Decay.cpp Forall.cpp Generic.cpp Inline.cpp Loops.cpp Rows.cpp Scalars.cpp
  Scatter.cpp Sizes.cpp Values.cpp
  LINK ADAnalysis)
