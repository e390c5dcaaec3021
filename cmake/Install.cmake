# The package that find_package(AD) finds. It has the targets that add_subdirectory gives.

if(AD_SELF_CONTAINED)
  return() # Only the extension can be linked.
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Only AD::Transforms, Codegen, Runtime, Pipeline and CAPI are for use. They need the rest.
# To its users the JIT is AD::Runtime, so the part of it that needs no LLVM has another name.
set(name_of_Compile Runtime)
set(name_of_Runtime RuntimeCore)
foreach(library Headers IR Analysis Builders Algorithms Upstream Tape Rules Import Export Transforms
                Jacobians Runtime Routines Codegen Compile Pipeline CAPI)
  set(name ${library})
  if(DEFINED name_of_${library})
    set(name ${name_of_${library}})
  endif()
  set_target_properties(AD${library} PROPERTIES EXPORT_NAME ${name})
  add_library(AD::${name} ALIAS AD${library})
  install(TARGETS AD${library} EXPORT ADTargets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endforeach()
install(TARGETS ad-opt EXPORT ADTargets)
install(TARGETS ADPlugin DESTINATION ${CMAKE_INSTALL_LIBDIR})
set_target_properties(ad-opt ADPlugin PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE
  FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td PATTERN CMakeFiles EXCLUDE)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/AD)
install(EXPORT ADTargets NAMESPACE AD:: DESTINATION ${package})
file(CONFIGURE OUTPUT ADConfig.cmake @ONLY CONTENT [[
include(CMakeFindDependencyMacro)
enable_language(C) # For LLVM's package.
find_dependency(MLIR CONFIG HINTS "@MLIR_DIR@")
include("${CMAKE_CURRENT_LIST_DIR}/ADTargets.cmake")
]])
write_basic_package_version_file(ADConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/ADConfig.cmake ${PROJECT_BINARY_DIR}/ADConfigVersion.cmake
  DESTINATION ${package})
