ad_library(ADIR ADDialect.cpp ADOps.cpp Signatures.cpp DEPENDS ADOpsIncGen)
