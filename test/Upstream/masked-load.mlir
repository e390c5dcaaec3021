// Masks.cpp: with AVX2, the half of a load whose mask is known to be off is read all the same.
// RUN: cat %s | mlir-translate --mlir-to-llvmir | llc -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 \
// RUN:   | FileCheck %s --check-prefix=STOCK

// STOCK: vmov{{[a-z]+}} 32(%rdi), %ymm
llvm.func @f(%from: !llvm.ptr, %inside: i1) -> vector<16xi32> {
  %c0 = llvm.mlir.constant(0 : i32) : i32
  %poison = llvm.mlir.poison : vector<16xi1>
  %first = llvm.insertelement %inside, %poison[%c0 : i32] : vector<16xi1>
  %every = llvm.shufflevector %first, %poison [0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0] : vector<16xi1>
  %window = llvm.mlir.constant(dense<[0, 0, 0, 0, 1, 1, 1, 1, 0, 0, 0, 0, 0, 0, 0, 0]> : vector<16xi1>) : vector<16xi1>
  %mask = llvm.and %every, %window : vector<16xi1>
  %zeros = llvm.mlir.zero : vector<16xi32>
  %y = llvm.intr.masked.load %from, %mask, %zeros {alignment = 4 : i32}
      : (!llvm.ptr, vector<16xi1>, vector<16xi32>) -> vector<16xi32>
  llvm.return %y : vector<16xi32>
}
