ad_library(ADIR
  ADDialect.cpp ADOps.cpp AlgorithmOps.cpp Limits.cpp Rules.cpp Signatures.cpp
  DEPENDS ADOpsIncGen ADRulesIncGen)
target_include_directories(ADIR PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
