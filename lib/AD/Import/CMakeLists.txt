ad_library(ADImport
  Buffers.cpp Calls.cpp Constants.cpp Factors.cpp ForeignDialects.cpp ForeignOps.cpp Globals.cpp
  Nests.cpp Raise.cpp Threading.cpp
  LINK ADUpstream)
