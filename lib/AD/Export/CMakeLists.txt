ad_library(ADExport
  Contractions.cpp Evaluate.cpp Iree.cpp Placement.cpp Scatters.cpp Windows.cpp
  LINK ADUpstream)
