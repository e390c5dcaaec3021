ad_library(ADUpstream
  Aliases.cpp BFloat.cpp BufferCopies.cpp Canonicalizer.cpp CommonOps.cpp InterleavedStores.cpp
  LongBlocks.cpp LoopCarries.cpp Masks.cpp OneShot.cpp Speculation.cpp
  LINK ADBuilders)
