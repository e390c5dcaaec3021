ad_library(ADPipeline Pipeline.cpp LINK ADCodegen ADTransforms)
