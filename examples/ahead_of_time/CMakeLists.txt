add_custom_command(OUTPUT loss.o loss.h DEPENDS ad-opt loss.mlir VERBATIM
  COMMAND ad-opt ${CMAKE_CURRENT_SOURCE_DIR}/loss.mlir "--ad-derive=func=loss mode=grad wrt=0"
          --ad-compile=output=loss.o -o /dev/null)
add_executable(fit-line fit.c loss.h loss.o)
target_include_directories(fit-line PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fit-line PRIVATE m)
