# `ninja fit-kalman` builds this. It runs the Python package, which the rest of the build does not.
add_custom_command(OUTPUT kalman.o kalman.h DEPENDS _native save.py VERBATIM
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PROJECT_BINARY_DIR}/python
          ${Python_EXECUTABLE} ${CMAKE_CURRENT_SOURCE_DIR}/save.py kalman.o)
add_executable(fit-kalman EXCLUDE_FROM_ALL fit.c kalman.h kalman.o)
target_include_directories(fit-kalman SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fit-kalman PRIVATE m)
