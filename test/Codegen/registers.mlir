// Which small tensors stay in vector registers.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | FileCheck %s

// A loop carries the matrix as one vector, and loads the invariant factor before it starts.
// CHECK-LABEL: @power
//       CHECK:   ad_kernel.load
//       CHECK:   scf.for {{.*}} -> (vector<16xf64>)
//   CHECK-NOT:     ad_kernel
// CHECK-COUNT-4:   math.fma
//       CHECK:     scf.yield
func.func @power(%a: tensor<4x4xf64>, %n: index) -> tensor<4x4xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : tensor<4x4xf64>
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%p = %a) -> tensor<4x4xf64> {
    %next = linalg.matmul ins(%p, %a : tensor<4x4xf64>, tensor<4x4xf64>)
        outs(%zeros : tensor<4x4xf64>) -> tensor<4x4xf64>
    scf.yield %next : tensor<4x4xf64>
  }
  return %y : tensor<4x4xf64>
}

// Outside a loop, a kernel with short code is quicker to compile.
// CHECK-LABEL: @once
//       CHECK:   ad_kernel.launch {{.*}} {brief}
func.func @once(%x: tensor<8x8xf64>) -> tensor<8x8xf64> {
  %y = math.exp %x : tensor<8x8xf64>
  return %y : tensor<8x8xf64>
}

// Three sines that do not depend on each other share a vector. The fourth must wait.
// CHECK-LABEL: @sines
//       CHECK:   math.sin {{.*}} vector<3xf64>
//       CHECK:   math.sin {{.*}} f64
func.func @sines(%a: f64, %b: f64) -> (f64, f64, f64) {
  %first = math.sin %a : f64
  %nested = math.sin %first : f64
  %sum = arith.addf %a, %b : f64
  %second = math.sin %sum : f64
  %third = math.sin %b : f64
  return %nested, %second, %third : f64, f64, f64
}

// The few sums of long rows stay in the kernel of those rows.
// CHECK-LABEL: @between_long_nests
//       CHECK:   ad_kernel.launch
//   CHECK-NOT:   ad_kernel.load
//   CHECK-NOT:   ad_kernel.launch
//       CHECK:   return
func.func @between_long_nests(%x: tensor<16x2048xf64>) -> tensor<16x2048xf64> {
  %zeros = arith.constant dense<0.0> : tensor<16xf64>
  %sums = linalg.reduce { arith.addf } ins(%x : tensor<16x2048xf64>) outs(%zeros : tensor<16xf64>)
      dimensions = [1]
  %roots = math.sqrt %sums : tensor<16xf64>
  %all = linalg.broadcast ins(%roots : tensor<16xf64>) outs(%x : tensor<16x2048xf64>)
      dimensions = [1]
  %y = arith.mulf %x, %all : tensor<16x2048xf64>
  return %y : tensor<16x2048xf64>
}
