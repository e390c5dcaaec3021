// Aliases.cpp: the first region of a loop overwrites what the second yields, though that comes
// from outside and is still needed.
// RUN: %stock-bufferize %s | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-lower-to-llvm="optimize=false until=buffers" | FileCheck %s --check-prefix=OURS

//      STOCK: scf.while
//  STOCK-NOT:   memref.copy
//      STOCK:   memref.store
//      STOCK:   scf.yield %arg1
//       OURS: scf.while
//       OURS:   memref.copy %arg1
//       OURS:   memref.store
func.func @f(%start: tensor<16xf32>, %kept: tensor<16xf32>, %at: index, %v: f32) -> (tensor<16xf32>, f32) {
  %y = scf.while (%state = %start) : (tensor<16xf32>) -> tensor<16xf32> {
    %old = tensor.extract %state[%at] : tensor<16xf32>
    %written = tensor.insert %v into %state[%at] : tensor<16xf32>
    %more = arith.cmpf olt, %old, %v : f32
    scf.condition(%more) %written : tensor<16xf32>
  } do {
  ^bb0(%unused: tensor<16xf32>):
    scf.yield %kept : tensor<16xf32>
  }
  %still = tensor.extract %kept[%at] : tensor<16xf32>
  return %y, %still : tensor<16xf32>, f32
}
