ad_library(ADTape
  Packing.cpp Residuals.cpp Stacks.cpp StepSizes.cpp
  LINK ADUpstream)
