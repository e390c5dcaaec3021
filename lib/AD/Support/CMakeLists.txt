ad_library(ADSupport
  Accumulate.cpp Aliases.cpp Calls.cpp Constants.cpp DeadCode.cpp Loops.cpp Nest.cpp Packing.cpp
  Residuals.cpp Rows.cpp Scalars.cpp Sizes.cpp Stacks.cpp Values.cpp
  LINK ADIR)
