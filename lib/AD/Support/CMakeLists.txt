ad_library(ADSupport
  Accumulate.cpp Calls.cpp Constants.cpp DeadCode.cpp Loops.cpp Nest.cpp Packing.cpp Residuals.cpp
  Rows.cpp Scalars.cpp Sizes.cpp Slices.cpp Stacks.cpp Values.cpp
  LINK ADIR)
