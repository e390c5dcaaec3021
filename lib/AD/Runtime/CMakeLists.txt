# Not an `ad_library`: this one gets neither the headers nor the libraries of MLIR and LLVM.
add_library(ADRuntime STATIC Context.cpp Pool.cpp Team.cpp Threads.cpp)
target_compile_features(ADRuntime PUBLIC cxx_std_20)
target_include_directories(ADRuntime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                            $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
