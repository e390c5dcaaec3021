ad_library(ADPipeline
  Help.cpp Input.cpp Pipeline.cpp
  LINK ADCompile ADTransforms)
set_source_files_properties(Help.cpp PROPERTIES COMPILE_DEFINITIONS AD_VERSION="${PROJECT_VERSION}")
