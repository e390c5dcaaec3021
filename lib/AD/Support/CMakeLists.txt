ad_library(ADSupport
  Accumulate.cpp Calls.cpp DeadCode.cpp Loops.cpp Nest.cpp Packing.cpp Residuals.cpp Scalars.cpp Sizes.cpp Stacks.cpp
  Values.cpp
  LINK ADIR)
target_include_directories(ADSupport PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
