cmake_minimum_required(VERSION 3.25)
# C too: LLVM's package configuration probes for libffi with the C compiler.
project(AD VERSION 0.1.0 LANGUAGES C CXX)

option(AD_PYTHON "Build the Python extension" OFF)

include(cmake/ADLibrary.cmake)

add_subdirectory(include/AD/IR)
add_subdirectory(include/AD/Transforms)
add_subdirectory(lib/AD/IR)
add_subdirectory(lib/AD/Support)
add_subdirectory(lib/AD/Analysis)
add_subdirectory(lib/AD/Rules)
add_subdirectory(lib/AD/Transforms)
add_subdirectory(lib/AD/Jacobians)
add_subdirectory(lib/AD/Codegen)
add_subdirectory(lib/AD/Runtime)
add_subdirectory(lib/AD/Pipeline)
add_subdirectory(tools/ad-opt)
if(AD_PYTHON)
  add_subdirectory(python)
endif()
