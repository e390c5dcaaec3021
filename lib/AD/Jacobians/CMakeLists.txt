ad_library(ADJacobians
  Coloring.cpp Dependence.cpp Kinks.cpp Normalize.cpp
  LINK ADRules)
