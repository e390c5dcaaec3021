find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 3 REQUIRED CONFIG)

ad_library(ADPythonCompiler src/Compiler.cpp src/Marks.cpp src/Opt.cpp LINK ADPipeline ADJacobians)

Python_add_library(_native MODULE WITH_SOABI
  src/Dispatcher.cpp
  src/Module.cpp
  src/NativeFunction.cpp
  src/Signature.cpp)
target_link_libraries(_native PRIVATE ADPythonCompiler pybind11::headers Python::NumPy)
target_compile_definitions(_native PRIVATE AD_VERSION="${PROJECT_VERSION}")
# Every call of a `jit` function runs through these files, whatever the build type.
set_source_files_properties(src/Dispatcher.cpp src/NativeFunction.cpp src/Signature.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
set(package ${CMAKE_CURRENT_BINARY_DIR}/mlir_ad)
set_target_properties(_native PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${package})

option(AD_SELF_CONTAINED "Link LLVM into the extension, and build nothing else that needs it" OFF)
if(AD_SELF_CONTAINED)
  # The archives' CMake targets would bring the shared libraries back. lld takes files in any order,
  # and from each only what is used.
  set_target_properties(ADHeaders PROPERTIES INTERFACE_LINK_LIBRARIES "")
  file(GLOB archives ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
  find_library(AD_ZSTD libzstd.a REQUIRED)
  find_library(AD_OPENMP libomp.so.5 REQUIRED HINTS ${LLVM_LIBRARY_DIR})
  target_link_libraries(_native PRIVATE ${archives} ${AD_ZSTD} z)
  # Another library in the process may hold another LLVM.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit_*; local: *; };")
  target_link_options(_native PRIVATE
    LINKER:--gc-sections,--as-needed,-s,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN)
  file(REAL_PATH ${AD_OPENMP} openmp)
  install(FILES ${openmp} DESTINATION mlir_ad RENAME libomp.so.5 COMPONENT python)
  install(FILES /usr/share/doc/libllvm22/copyright DESTINATION mlir_ad RENAME LLVM-LICENSE
          COMPONENT python OPTIONAL)
endif()

if(SKBUILD)
  install(TARGETS _native LIBRARY DESTINATION mlir_ad COMPONENT python)
else()
  # Links to the sources make the package importable from the build folder.
  file(GLOB entries CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/mlir_ad mlir_ad/*)
  list(REMOVE_ITEM entries __pycache__)
  file(MAKE_DIRECTORY ${package})
  foreach(entry IN LISTS entries)
    file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/mlir_ad/${entry} ${package}/${entry} SYMBOLIC)
  endforeach()
  add_subdirectory(../examples/kalman kalman)
endif()
