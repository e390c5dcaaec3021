// Aliases.cpp: the result of a switch is overwritten, though it is a tensor that is still needed.
// RUN: %stock-bufferize %s | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-lower-to-llvm="optimize=false until=buffers" | FileCheck %s --check-prefix=OURS

// STOCK-NOT: memref.copy
//     STOCK: memref.store
//      OURS: memref.copy
//      OURS: memref.store
func.func @f(%case: index, %a: tensor<16xf32>, %b: tensor<16xf32>, %v: f32) -> (tensor<16xf32>, f32) {
  %chosen = scf.index_switch %case -> tensor<16xf32>
  case 0 {
    scf.yield %a : tensor<16xf32>
  }
  default {
    scf.yield %b : tensor<16xf32>
  }
  %y = tensor.insert %v into %chosen[%case] : tensor<16xf32>
  %old = tensor.extract %a[%case] : tensor<16xf32>
  return %y, %old : tensor<16xf32>, f32
}
