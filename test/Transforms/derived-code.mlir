// What derived code must look like to be fast. The Python tests beside this file check its values.
// RUN: ad-opt %s --split-input-file --ad-derive="func=f mode=vjp" \
// RUN:   --ad-differentiate=lower-linear-ops=false --symbol-privatize=exclude=f_vjp --symbol-dce \
// RUN:   | FileCheck %s

// A tangent reuses the primal's result.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<8xf32>
//       CHECK:   math.exp
//   CHECK-NOT:   math.exp
//       CHECK:   return
func.func @f(%x: tensor<8xf32>) -> tensor<8xf32> {
  %y = math.exp %x : tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// The adjoint of a convolution is two convolutions, one with a flipped filter.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<1x9x2xf32>
//   CHECK-NOT:   {{scf.for|ad.scatter_add}}
//       CHECK:   ad.scale
//  CHECK-NEXT:   arith.addf
//   CHECK-NOT:   {{scf.for|ad.scatter_add}}
//       CHECK:   tensor.pad
//   CHECK-NOT:   {{scf.for|ad.scatter_add}}
//       CHECK:   ad.scale
//  CHECK-NEXT:   arith.addf
//   CHECK-NOT:   linalg.generic
//       CHECK:   return
func.func @f(%x: tensor<1x9x2xf32>, %w: tensor<3x2x4xf32>, %init: tensor<1x7x4xf32>) -> tensor<1x7x4xf32> {
  %y = linalg.conv_1d_nwc_wcf ins(%x, %w : tensor<1x9x2xf32>, tensor<3x2x4xf32>)
      outs(%init : tensor<1x7x4xf32>) -> tensor<1x7x4xf32>
  return %y : tensor<1x7x4xf32>
}

// -----

// Neither an invariant nor an element of one is stacked, and a read is undone in place.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<100xf64>
//       CHECK:   scf.for {{.*}} -> (f64) {
//       CHECK:   linalg.fill
//       CHECK:   scf.for {{.*}} -> (f64, tensor<100xf64>) {
//   CHECK-NOT:     linalg
//       CHECK:     tensor.insert
//  CHECK-NEXT:     scf.yield
func.func @f(%x: tensor<100xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 100 : index
  %zero = arith.constant 0.0 : f64
  %y:2 = scf.for %i = %c0 to %n step %c1 iter_args(%s = %zero, %same = %x) -> (f64, tensor<100xf64>) {
    %e = tensor.extract %same[%i] : tensor<100xf64>
    %next = math.fma %e, %e, %s : f64
    scf.yield %next, %same : f64, tensor<100xf64>
  }
  return %y#0 : f64
}

// -----

// A step that overwrites one element stacks one element.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<50xf64>
//       CHECK:   scf.for {{.*}} -> (tensor<50xf64>, tensor<40xf64>) {
//   CHECK-NOT:   linalg
//       CHECK:   return
func.func @f(%x: tensor<50xf64>) -> tensor<50xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 40 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> tensor<50xf64> {
    %e = tensor.extract %t[%i] : tensor<50xf64>
    %sine = math.sin %e : f64
    %next = tensor.insert %sine into %t[%i] : tensor<50xf64>
    scf.yield %next : tensor<50xf64>
  }
  return %y : tensor<50xf64>
}

// -----

// A checkpoint runs again, behind a barrier.
// CHECK-LABEL: func.func @f_vjp(%arg0: f32
//  CHECK-NEXT:   call @[[PRIMAL:.+]](%arg0) : (f32) -> f32
//  CHECK-NEXT:   %[[AGAIN:.+]] = ad.barrier %arg0
//       CHECK:   call @{{.+}}(%[[AGAIN]],
func.func private @layer(%x: f32) -> f32 {
  %y = math.sin %x : f32
  return %y : f32
}
func.func @f(%x: f32) -> f32 {
  %y = ad.checkpoint @layer(%x) : (f32) -> f32
  return %y : f32
}

// -----

// A callback runs once, even in a checkpoint.
// CHECK-LABEL: func.func @f_vjp(%arg0: f16
//       CHECK:   call @log_value
//   CHECK-NOT:   call
func.func private @log_value(f16) attributes {ad.host = 0}
func.func private @layer(%x: f16) -> f16 {
  func.call @log_value(%x) : (f16) -> ()
  %y = math.sin %x : f16
  return %y : f16
}
func.func @f(%x: f16) -> f16 {
  %y = ad.checkpoint @layer(%x) : (f16) -> f16
  return %y : f16
}
