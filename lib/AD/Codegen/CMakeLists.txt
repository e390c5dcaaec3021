ad_tablegen(ADKernelOpsIncGen IR/KernelOps.td
  KernelOps.h.inc "-gen-op-decls" KernelOps.cpp.inc "-gen-op-defs"
  KernelAttributes.h.inc "-gen-attrdef-decls -attrdefs-dialect=ad_kernel"
  KernelAttributes.cpp.inc "-gen-attrdef-defs -attrdefs-dialect=ad_kernel"
  KernelDialect.h.inc "-gen-dialect-decls -dialect=ad_kernel"
  KernelDialect.cpp.inc "-gen-dialect-defs -dialect=ad_kernel")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
ad_library(ADCodegen ${sources} LINK ADAlgorithms ADUpstream
  DEPENDS ADCodegenPassesIncGen ADKernelOpsIncGen)
target_include_directories(ADCodegen PRIVATE .)
target_include_directories(ADCodegen SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
