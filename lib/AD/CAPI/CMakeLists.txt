# Upstream's C API is not in libMLIR. Its archive is named by path, since its target would bring a
# second, static copy of MLIR.
get_target_property(upstream_c_api MLIRCAPIIR LOCATION)
ad_library(ADCAPI AD.cpp LINK ADPipeline ${upstream_c_api})
