// The adjoints of a matmul are plain matmuls. They are repeated with guards only if one gave a NaN.
// RUN: ad-opt %s --ad-derive="func=f mode=vjp wrt=0,1" --ad-differentiate | FileCheck %s

// CHECK-LABEL: func.func @f_vjp
//       CHECK:   linalg.matmul
//       CHECK:   %[[FIRST:.+]] = linalg.matmul
//       CHECK:   %[[SECOND:.+]] = linalg.matmul
//       CHECK:   arith.cmpf uno
//       CHECK:   scf.if
// CHECK-COUNT-2:   iterator_types = ["parallel", "parallel", "reduction"]
//       CHECK:       arith.select
//       CHECK:   else
//  CHECK-NEXT:     scf.yield %[[FIRST]], %[[SECOND]]
func.func @f(%a: tensor<2x3xf32>, %b: tensor<3x4xf32>, %c: tensor<2x4xf32>) -> tensor<2x4xf32> {
  %y = linalg.matmul ins(%a, %b : tensor<2x3xf32>, tensor<3x4xf32>) outs(%c : tensor<2x4xf32>)
      -> tensor<2x4xf32>
  return %y : tensor<2x4xf32>
}
