ad_library(ADIR ADDialect.cpp ADOps.cpp Canonicalizer.cpp Rules.cpp Signatures.cpp DEPENDS ADOpsIncGen ADRulesIncGen)
