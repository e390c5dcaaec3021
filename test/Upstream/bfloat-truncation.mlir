// BFloat.cpp: to narrow to bf16, LLVM calls a function that older libgcc lacks.
// RUN: mlir-opt %s --convert-to-llvm | mlir-translate --mlir-to-llvmir | llc -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 \
// RUN:   | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-lower-to-llvm | FileCheck %s --check-prefix=OURS

// STOCK: call{{.*}} __truncsfbf2
//  OURS: llvm.func internal @__truncsfbf2
func.func @f(%first: i1, %a: bf16, %b: bf16) -> bf16 {
  %sum = arith.addf %a, %b : bf16
  %y = arith.select %first, %sum, %b : bf16
  return %y : bf16
}
