// InterleavedStores.cpp: lane 5 should get element 5, and gets element 0 of the row "-1, 0, 1, 2".
// RUN: cat %s | mlir-translate --mlir-to-llvmir \
// RUN:   | llc -mtriple=x86_64-linux-gnu -mcpu=x86-64-v3 -stop-after=interleaved-access \
// RUN:   | FileCheck %s --check-prefix=STOCK

// STOCK: <4 x i32> <i32 poison, i32 0, i32 1, i32 2>
llvm.func @f(%x: vector<16xf64>, %to: !llvm.ptr) {
  %poison = llvm.mlir.poison : vector<16xf64>
  %lower = llvm.shufflevector %x, %poison [0, -1, -1, -1, 1, 5, -1, -1, 2, 6, 10, -1, 3, 7, 11, 15]
      : vector<16xf64>
  llvm.store %lower, %to : vector<16xf64>, !llvm.ptr
  llvm.return
}
