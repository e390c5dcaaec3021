# Finds MLIR, and defines how this project's libraries and TableGen files are built.

if(NOT MLIR_DIR)
  find_program(AD_LLVM_CONFIG llvm-config-22 REQUIRED)
  execute_process(COMMAND ${AD_LLVM_CONFIG} --prefix OUTPUT_VARIABLE prefix
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(MLIR_DIR ${prefix}/lib/cmake/mlir CACHE PATH "The folder of MLIRConfig.cmake")
endif()
option(AD_SELF_CONTAINED "Link LLVM into the extension, and build nothing else that needs it" OFF)
if(AD_SELF_CONTAINED)
  include(${CMAKE_CURRENT_LIST_DIR}/StaticMLIR.cmake)
else()
  find_package(MLIR REQUIRED CONFIG)
  set(upstream_libraries MLIR LLVM)
endif()
if(NOT LLVM_VERSION_MAJOR EQUAL 22)
  message(FATAL_ERROR "mlir-ad needs MLIR 22, and found ${LLVM_PACKAGE_VERSION} in ${MLIR_DIR}")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_library(ADHeaders INTERFACE)
target_compile_features(ADHeaders INTERFACE cxx_std_20)
target_include_directories(ADHeaders INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_include_directories(ADHeaders SYSTEM INTERFACE
  $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include> ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS})
target_link_libraries(ADHeaders INTERFACE ${upstream_libraries})

# Upstream's headers are nearly all of the build time, so every library shares one precompiled set.
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/Precompiled.cpp CONTENT "")
add_library(ADPrecompiled OBJECT ${PROJECT_BINARY_DIR}/Precompiled.cpp)
target_link_libraries(ADPrecompiled PRIVATE ADHeaders)
target_precompile_headers(ADPrecompiled PRIVATE ${CMAKE_CURRENT_LIST_DIR}/Precompiled.h)

# ad_tablegen(<target> <file.td> <output> "<flags>" [<output> "<flags>"...])
function(ad_tablegen target source)
  set(outputs)
  while(ARGN)
    list(POP_FRONT ARGN output flags)
    separate_arguments(flags)
    add_custom_command(OUTPUT ${output}
      COMMAND mlir-tblgen ${flags} -I ${PROJECT_SOURCE_DIR}/include -I ${LLVM_INCLUDE_DIR}
              ${CMAKE_CURRENT_SOURCE_DIR}/${source} --write-if-changed
              -o ${CMAKE_CURRENT_BINARY_DIR}/${output} -d ${CMAKE_CURRENT_BINARY_DIR}/${output}.d
      DEPENDS ${source} DEPFILE ${output}.d)
    list(APPEND outputs ${output})
  endwhile()
  add_custom_target(${target} DEPENDS ${outputs})
endfunction()

# ad_library(<name> <sources>... [LINK <libraries>...] [DEPENDS <TableGen targets>...])
function(ad_library name)
  cmake_parse_arguments(arg "" "" "LINK;DEPENDS" ${ARGN})
  add_library(${name} STATIC ${arg_UNPARSED_ARGUMENTS})
  target_link_libraries(${name} PUBLIC ADHeaders ${arg_LINK})
  target_precompile_headers(${name} REUSE_FROM ADPrecompiled)
  if(arg_DEPENDS)
    add_dependencies(${name} ${arg_DEPENDS})
  endif()
endfunction()
