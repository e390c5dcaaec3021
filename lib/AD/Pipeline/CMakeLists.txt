ad_library(ADPipeline Pipeline.cpp LINK ADRuntime ADTransforms)
