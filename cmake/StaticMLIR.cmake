# Finds MLIR's headers, archives and TableGen beside MLIR_DIR, for a self-contained extension.
# MLIR's own package is of no use here: its targets need the shared libraries, and link them.

cmake_path(SET prefix NORMALIZE ${MLIR_DIR}/../../..)
execute_process(COMMAND ${prefix}bin/llvm-config --version OUTPUT_VARIABLE LLVM_PACKAGE_VERSION
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCH "^[0-9]+" LLVM_VERSION_MAJOR ${LLVM_PACKAGE_VERSION})
set(LLVM_INCLUDE_DIR ${prefix}include)
set(LLVM_INCLUDE_DIRS ${LLVM_INCLUDE_DIR})
set(LLVM_LIBRARY_DIR ${prefix}lib)

add_executable(mlir-tblgen IMPORTED)
set_target_properties(mlir-tblgen PROPERTIES IMPORTED_LOCATION ${prefix}bin/mlir-tblgen)
add_library(MLIRCAPIIR STATIC IMPORTED)
set_target_properties(MLIRCAPIIR PROPERTIES IMPORTED_LOCATION ${prefix}lib/libMLIRCAPIIR.a)

# lld takes archives in any order, and from each only what is used.
file(GLOB AD_UPSTREAM_ARCHIVES ${LLVM_LIBRARY_DIR}/libMLIR*.a ${LLVM_LIBRARY_DIR}/libLLVM*.a)
