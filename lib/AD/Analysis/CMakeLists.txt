ad_library(ADAnalysis Flow.cpp HiddenState.cpp Linearity.cpp LINK ADSupport)
