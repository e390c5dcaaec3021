// RUN: ad-opt %s --ad-raise | FileCheck %s
// RUN: ad-opt %s --ad-raise=func=recurrence | FileCheck %s --check-prefix=ONE

// CHECK-LABEL: func.func @matvec(
//  CHECK-SAME:     tensor<3x4xf64>, %{{.+}}: tensor<4xf64>, %{{.+}}: tensor<3xf64>) -> tensor<3xf64>
//   CHECK-NOT:   scf.for
//       CHECK:   iterator_types = ["parallel", "reduction"]
// ONE: func.func @matvec({{.*}}memref
func.func @matvec(%a: memref<3x4xf64>, %x: memref<4xf64>, %y: memref<3xf64>) {
  affine.for %i = 0 to 3 {
    affine.for %j = 0 to 4 {
      %l = affine.load %a[%i, %j] : memref<3x4xf64>
      %r = affine.load %x[%j] : memref<4xf64>
      %old = affine.load %y[%i] : memref<3xf64>
      %term = arith.mulf %l, %r : f64
      %new = arith.addf %old, %term : f64
      affine.store %new, %y[%i] : memref<3xf64>
    }
  }
  return
}

// CHECK-LABEL: func.func @recurrence(
//       CHECK:   scf.for
// ONE: func.func @recurrence({{.*}}tensor
func.func @recurrence(%y: memref<4xf64>) {
  affine.for %i = 1 to 4 {
    %before = affine.load %y[%i - 1] : memref<4xf64>
    %next = math.sin %before : f64
    affine.store %next, %y[%i] : memref<4xf64>
  }
  return
}
