ad_library(ADSupport
  Accumulate.cpp Calls.cpp DeadCode.cpp Loops.cpp Nest.cpp Packing.cpp Residuals.cpp Scalars.cpp
  Sizes.cpp Stacks.cpp Values.cpp
  LINK ADIR)
