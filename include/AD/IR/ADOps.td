#ifndef AD_IR_ADOPS_TD
#define AD_IR_ADOPS_TD

include "AD/IR/ADBase.td"
include "AD/IR/AlgorithmOps.td"
include "AD/IR/CustomOps.td"
include "AD/IR/LinearOps.td"
include "AD/IR/RequestOps.td"

#endif // AD_IR_ADOPS_TD
