// LoopCarries.cpp: a tensor that comes after the condition is copied in every step, once the
// canonicalizer has dropped the condition from the second region.
// RUN: mlir-opt %s --canonicalize | %stock-bufferize | FileCheck %s --check-prefix=STOCK

// STOCK: scf.while
// STOCK:   memref.copy
// STOCK:   scf.yield
func.func @f(%go: i1, %start: tensor<16xf32>, %at: index, %v: f32) -> tensor<16xf32> {
  %y:2 = scf.while (%more = %go, %state = %start) : (i1, tensor<16xf32>) -> (i1, tensor<16xf32>) {
    scf.condition(%more) %more, %state : i1, tensor<16xf32>
  } do {
  ^bb0(%unused: i1, %state: tensor<16xf32>):
    %old = tensor.extract %state[%at] : tensor<16xf32>
    %next = tensor.insert %v into %state[%at] : tensor<16xf32>
    %again = arith.cmpf olt, %old, %v : f32
    scf.yield %again, %next : i1, tensor<16xf32>
  }
  return %y#1 : tensor<16xf32>
}
