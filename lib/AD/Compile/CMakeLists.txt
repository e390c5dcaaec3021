# The text that starts every generated header.
set(abi_file ${PROJECT_SOURCE_DIR}/include/AD/Runtime/ABI.h)
file(READ ${abi_file} abi)
file(READ Standalone.h standalone)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${abi_file} Standalone.h)
configure_file(Support.inc.in Support.inc @ONLY)

ad_library(ADCompile
  AheadOfTime.cpp Executable.cpp Header.cpp LLVMCode.cpp Loader.cpp ObjectCache.cpp Parts.cpp
  LINK ADCodegen ADRoutines ADRuntime)
set(routines ${CMAKE_ARCHIVE_OUTPUT_DIRECTORY}/libADRoutines.a)
set_source_files_properties(AheadOfTime.cpp PROPERTIES
  COMPILE_DEFINITIONS AD_ROUTINES_ARCHIVE="${routines}" OBJECT_DEPENDS ${routines})
target_include_directories(ADCompile PRIVATE ../Codegen)
target_include_directories(ADCompile SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/../Codegen)
set_source_files_properties(Header.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(ObjectCache.cpp PROPERTIES
  COMPILE_DEFINITIONS AD_VERSION="${PROJECT_VERSION}")
