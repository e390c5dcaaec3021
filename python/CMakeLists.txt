find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m pybind11 --cmakedir OUTPUT_VARIABLE pybind11_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(pybind11 3 REQUIRED CONFIG)

ad_library(ADPythonCompiler src/Compiler.cpp src/Marks.cpp src/Opt.cpp LINK ADPipeline ADJacobians)

Python_add_library(_native MODULE WITH_SOABI
  src/Dispatcher.cpp
  src/Jax.cpp
  src/Module.cpp
  src/NativeFunction.cpp
  src/Signature.cpp)
target_link_libraries(_native PRIVATE ADPythonCompiler pybind11::headers Python::NumPy)
target_compile_definitions(_native PRIVATE AD_VERSION="${PROJECT_VERSION}")
# Every call of a `jit` function runs through these files, whatever the build type.
set_source_files_properties(src/Dispatcher.cpp src/Jax.cpp src/NativeFunction.cpp src/Signature.cpp
  PROPERTIES COMPILE_OPTIONS -O2)
set(package ${CMAKE_CURRENT_BINARY_DIR}/mlir_ad)
set_target_properties(_native PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${package})

if(AD_SELF_CONTAINED)
  find_library(AD_ZSTD libzstd.a REQUIRED HINTS ${LLVM_LIBRARY_DIR})
  # Debian's archive of zlib is not position-independent, and every system has the shared one.
  find_library(AD_ZLIB z REQUIRED HINTS ${LLVM_LIBRARY_DIR})
  target_link_libraries(_native PRIVATE ${AD_UPSTREAM_ARCHIVES} ${AD_ZSTD} ${AD_ZLIB})
  # Another library in the process may hold another LLVM, or another C++ library. So no symbol is
  # shared, and neither are pybind11's tables, which hold containers and exception handlers.
  file(CONFIGURE OUTPUT exports.map CONTENT "{ global: PyInit_*; local: *; };")
  target_link_options(_native PRIVATE
    LINKER:--gc-sections,--as-needed,-s,--version-script=${CMAKE_CURRENT_BINARY_DIR}/exports.map)
  target_compile_definitions(_native PRIVATE PYBIND11_COMPILER_TYPE="mlir_ad")
  if(SKBUILD)
    include(../cmake/Notices.cmake)
  endif()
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
  # PyTorch finds its backends by their entry points, which only an installed package would have.
  set(metadata ${CMAKE_CURRENT_BINARY_DIR}/mlir_ad_build-${PROJECT_VERSION}.dist-info)
  file(WRITE ${metadata}/METADATA
       "Metadata-Version: 2.1\nName: mlir-ad-build\nVersion: ${PROJECT_VERSION}\n")
  file(WRITE ${metadata}/entry_points.txt
       "[torch_dynamo_backends]\nmlir_ad = mlir_ad.torch:backend\n")
  add_subdirectory(../examples/kalman kalman)
endif()
