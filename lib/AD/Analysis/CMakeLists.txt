ad_library(ADAnalysis Flow.cpp Linearity.cpp LINK ADSupport)
