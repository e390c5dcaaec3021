ad_library(ADIR
  ADDialect.cpp ADOps.cpp AlgorithmOps.cpp Limits.cpp Rules.cpp Signatures.cpp Types.cpp
  DEPENDS ADOpsIncGen ADRulesIncGen ADTypesIncGen)
target_include_directories(ADIR PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/lib>)
