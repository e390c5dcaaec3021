ad_tablegen(ADPassesIncGen Passes.td Passes.h.inc "-gen-pass-decls -name Differentiation")
