ad_library(ADPipeline
  Input.cpp Pipeline.cpp
  LINK ADCompile ADTransforms)
