ad_tablegen(ADCodegenPassesIncGen Passes.td Passes.h.inc "-gen-pass-decls -name Steps")
