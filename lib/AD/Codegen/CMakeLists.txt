ad_tablegen(ADKernelOpsIncGen IR/KernelOps.td
  KernelOps.h.inc "-gen-op-decls" KernelOps.cpp.inc "-gen-op-defs"
  KernelDialect.h.inc "-gen-dialect-decls -dialect=ad_kernel"
  KernelDialect.cpp.inc "-gen-dialect-defs -dialect=ad_kernel")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ad_library(ADCodegen ${sources} LINK ADSupport DEPENDS ADKernelOpsIncGen)
target_include_directories(ADCodegen PRIVATE .)
target_include_directories(ADCodegen SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
