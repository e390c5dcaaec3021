ad_library(ADAnalysis
  Calls.cpp Carries.cpp Constants.cpp Flow.cpp HiddenState.cpp Linearity.cpp Parallel.cpp
  Poles.cpp Products.cpp Shapes.cpp Signs.cpp Structured.cpp
  LINK ADIR)
