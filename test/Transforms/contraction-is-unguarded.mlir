// The adjoint of a matmul is two contractions that upstream recognises.
// RUN: ad-opt %s --ad-derive="func=f mode=vjp" --ad-differentiate | FileCheck %s

// CHECK-LABEL: func.func @f_vjp
//       CHECK:   linalg.matmul
//       CHECK:   ^bb0
//  CHECK-NEXT:     arith.mulf
//  CHECK-NEXT:     arith.addf
//       CHECK:   ^bb0
//  CHECK-NEXT:     arith.mulf
//  CHECK-NEXT:     arith.addf
//   CHECK-NOT:   linalg.generic
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>) outs(%c : tensor<2x4xf32>)
      -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
