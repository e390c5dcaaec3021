// The adjoint of a matmul is two contractions that upstream recognises. Each is repeated with guards
// only if it gave a NaN.
// RUN: ad-opt %s --ad-derive="func=f mode=vjp wrt=0" --ad-differentiate | FileCheck %s

// CHECK-LABEL: func.func @f_vjp
//       CHECK:   linalg.matmul
//       CHECK:   %[[PLAIN:.+]] = linalg.generic
//  CHECK-NEXT:   ^bb0
//  CHECK-NEXT:     arith.mulf
//  CHECK-NEXT:     arith.addf
//       CHECK:   arith.cmpf uno
//       CHECK:   scf.if
//       CHECK:     linalg.generic
//       CHECK:       arith.select
//       CHECK:   else
//  CHECK-NEXT:     scf.yield %[[PLAIN]]
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>) outs(%c : tensor<2x4xf32>)
      -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
