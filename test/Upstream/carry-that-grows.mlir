// Canonicalizer.cpp, LoopCarries.cpp: a carry gets the static size of its start, though it grows.
// RUN: mlir-opt %s --canonicalize | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-simplify | FileCheck %s --check-prefix=OURS

// STOCK: scf.for {{.*}} -> (tensor<1xf32>)
//  OURS: scf.for {{.*}} -> (tensor<?xf32>)
func.func @f(%x: tensor<1xf32>, %n: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %start = tensor.cast %x : tensor<1xf32> to tensor<?xf32>
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%list = %start) -> tensor<?xf32> {
    %longer = tensor.empty(%i) : tensor<?xf32>
    %next = tensor.concat dim(0) %list, %longer : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %next : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}
