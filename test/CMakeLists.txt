add_executable(ad-op-table Rules/ad-op-table.cpp)
target_link_libraries(ad-op-table PRIVATE ADTransforms)
target_precompile_headers(ad-op-table REUSE_FROM ADPrecompiled)
# The precompiled header was built for a library.
target_compile_options(ad-op-table PRIVATE -fPIC)

add_library(CopyOperands MODULE support/CopyOperands.cpp)
target_link_libraries(CopyOperands PRIVATE ADHeaders)
target_precompile_headers(CopyOperands REUSE_FROM ADPrecompiled)
set_target_properties(CopyOperands PROPERTIES
  PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib DEFINE_SYMBOL "")

add_executable(ad-fuzzer EXCLUDE_FROM_ALL Fuzz/ad-fuzzer.cpp Fuzz/Mutator.cpp)
target_link_libraries(ad-fuzzer PRIVATE ADPipeline)
target_link_options(ad-fuzzer PRIVATE -fsanitize=fuzzer)

add_executable(ad-capi-test CAPI/call.c)
target_link_libraries(ad-capi-test PRIVATE ADCAPI)

# Every object of the run-time library, with nothing of MLIR or LLVM to link against.
add_executable(ad-runtime-test Runtime/ad-runtime-test.cpp)
target_link_libraries(ad-runtime-test PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,ADRuntime>)

find_program(AD_LIT lit HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)
file(GENERATE OUTPUT lit.site.cfg.py CONTENT
"config.ad_build = '${PROJECT_BINARY_DIR}'
config.ad_plugin = '$<TARGET_FILE:ADPlugin>'
config.cmake = '${CMAKE_COMMAND}'
config.compilers = ['${CMAKE_C_COMPILER}', '${CMAKE_CXX_COMPILER}']
config.flags = ['${CMAKE_C_FLAGS}', '${CMAKE_CXX_FLAGS}', '${CMAKE_EXE_LINKER_FLAGS}']
config.llvm_tools = '${LLVM_TOOLS_BINARY_DIR}'
lit_config.load_config(config, '${CMAKE_CURRENT_SOURCE_DIR}/lit.cfg.py')
")
add_custom_target(check-ad
  COMMAND ${AD_LIT} --succinct --verbose ${CMAKE_CURRENT_BINARY_DIR}
  DEPENDS ad-capi-test ad-opt ad-op-table ad-runtime-test ADPlugin
  USES_TERMINAL)

# Tests build these programs themselves. The targets give clang-tidy their headers.
function(ad_c_program source module)
  cmake_path(GET module STEM name)
  add_custom_command(OUTPUT ${name}.o ${name}.h DEPENDS ad-opt ${module} VERBATIM
    COMMAND ad-opt ${CMAKE_CURRENT_SOURCE_DIR}/${module} --ad-compile=output=${name}.o -o /dev/null)
  add_library(ad-${name}-test OBJECT ${source} ${name}.h)
  target_include_directories(ad-${name}-test PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
ad_c_program(Runtime/Inputs/dynamic.c Runtime/Inputs/dynamic.mlir)
ad_c_program(Codegen/Inputs/guarded.c Codegen/Inputs/cases.mlir)
