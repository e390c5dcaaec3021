# A compiler of its own, built against an installed mlir-ad:
#   cmake -S examples/toy -B toy-build -DCMAKE_PREFIX_PATH=<prefix> && cmake --build toy-build
# With -DAD_SOURCE=<checkout> it builds mlir-ad as a subdirectory instead.
cmake_minimum_required(VERSION 3.25)
project(Toy LANGUAGES C CXX)

if(AD_SOURCE)
  add_subdirectory(${AD_SOURCE} mlir-ad EXCLUDE_FROM_ALL)
else()
  find_package(AD REQUIRED)
endif()

add_executable(toy-opt Rules.cpp toy-opt.cpp)
target_link_libraries(toy-opt PRIVATE AD::Transforms)
