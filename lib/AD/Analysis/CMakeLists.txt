ad_library(ADAnalysis Flow.cpp HiddenState.cpp Linearity.cpp Poles.cpp Signs.cpp LINK ADSupport)
