add_executable(ad-opt ad-opt.cpp)
target_link_libraries(ad-opt PRIVATE ADPipeline)
