cmake_minimum_required(VERSION 3.25)
# C too: LLVM's package configuration probes for libffi with the C compiler.
project(AD VERSION 0.1.0 LANGUAGES C CXX)

option(AD_PYTHON "Build the Python extension" OFF)

include(cmake/ADLibrary.cmake)

add_subdirectory(include/AD/IR)
add_subdirectory(include/AD/Transforms)
add_subdirectory(include/AD/Codegen)
# Each library uses only those before it.
foreach(folder IR Analysis Builders Algorithms Upstream Tape Rules Import Export Transforms
               Jacobians Runtime Routines Codegen Compile Pipeline CAPI)
  add_subdirectory(lib/AD/${folder})
endforeach()
add_subdirectory(tools/ad-opt)
add_subdirectory(tools/ad-plugin)
include(cmake/Install.cmake)
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  add_subdirectory(examples/ahead_of_time)
  add_subdirectory(test)
endif()
if(AD_PYTHON)
  add_subdirectory(python)
endif()
