ad_library(ADRuntime Context.cpp Executable.cpp LLVMCode.cpp Loader.cpp ObjectCache.cpp Parts.cpp
  Pool.cpp Threads.cpp LINK ADCodegen ${CMAKE_DL_LIBS})
target_include_directories(ADRuntime PRIVATE ../Codegen)
set_source_files_properties(ObjectCache.cpp PROPERTIES
  COMPILE_DEFINITIONS AD_VERSION="${PROJECT_VERSION}")
