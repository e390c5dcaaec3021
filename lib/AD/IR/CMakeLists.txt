ad_library(ADIR ADDialect.cpp ADOps.cpp Rules.cpp Signatures.cpp DEPENDS ADOpsIncGen ADRulesIncGen)
