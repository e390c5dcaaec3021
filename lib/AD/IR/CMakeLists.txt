ad_library(ADIR ADOps.cpp DEPENDS ADOpsIncGen)
