add_library(ADPlugin MODULE Plugin.cpp)
target_link_libraries(ADPlugin PRIVATE ADPipeline)
target_precompile_headers(ADPlugin REUSE_FROM ADPrecompiled)
set_target_properties(ADPlugin PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib DEFINE_SYMBOL "")
