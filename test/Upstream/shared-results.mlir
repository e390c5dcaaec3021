// BufferCopies.cpp, OneShot.cpp: two results of a loop get one buffer, so a write to one shows in
// the other.
// RUN: %stock-bufferize %s | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-lower-to-llvm="optimize=false until=buffers" | FileCheck %s --check-prefix=OURS

//     STOCK: scf.yield %[[ONE:[a-z_0-9]+]], %[[ONE]] :
// STOCK-NOT: memref.copy
//     STOCK: memref.store
//      OURS: scf.for
//      OURS: memref.copy %[[ONE:.+]], %[[OTHER:.+]] :
// OURS-NEXT: scf.yield %[[ONE]], %[[OTHER]] :
func.func @f(%a: tensor<16xf32>, %b: tensor<16xf32>, %n: index, %v: f32) -> (tensor<16xf32>, f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y:2 = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a, %q = %b) -> (tensor<16xf32>, tensor<16xf32>) {
    %empty = tensor.empty() : tensor<16xf32>
    %sum = linalg.add ins(%p, %q : tensor<16xf32>, tensor<16xf32>) outs(%empty : tensor<16xf32>) -> tensor<16xf32>
    scf.yield %sum, %sum : tensor<16xf32>, tensor<16xf32>
  }
  %written = tensor.insert %v into %y#0[%c0] : tensor<16xf32>
  %old = tensor.extract %y#1[%c0] : tensor<16xf32>
  return %written, %old : tensor<16xf32>, f32
}
