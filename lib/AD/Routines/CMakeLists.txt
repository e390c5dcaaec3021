# C programs link this archive too, so it needs neither LLVM nor the C++ library, and is optimized
# whatever the build type. The compiler carries a copy, which debug information would swell.
add_library(ADRoutines STATIC
  Butterflies.cpp Elimination.cpp Fourier.cpp Lapack.cpp Orthogonal.cpp Sort.cpp Substitution.cpp
  Tables.cpp)
target_compile_features(ADRoutines PUBLIC cxx_std_20)
target_compile_options(ADRoutines PRIVATE
  -O2 -g0 -fno-exceptions -fno-rtti -fno-sanitize=all -fvisibility=hidden -Wno-psabi)
target_include_directories(ADRoutines PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
target_link_libraries(ADRoutines PUBLIC ${CMAKE_DL_LIBS})
