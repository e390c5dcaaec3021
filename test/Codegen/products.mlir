// How a sum of products becomes work for the micro-kernel.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | FileCheck %s

!square = tensor<96x96xf32>
#a = affine_map<(i, j, k) -> (i, k)>
#b = affine_map<(i, j, k) -> (k, j)>
#transposed = affine_map<(i, j, k) -> (j, k)>
#c = affine_map<(i, j, k) -> (i, j)>

// CHECK-LABEL: @plain
//       CHECK: product = #ad_kernel.product<row = 0, column = 1, rows = {{[2-8]}}, vectors = {{[2-4]}}>
func.func @plain(%a: !square, %b: !square) -> !square {
  %zeros = arith.constant dense<0.0> : !square
  %c = linalg.matmul ins(%a, %b : !square, !square) outs(%zeros : !square) -> !square
  return %c : !square
}

// No loop is contiguous in both a factor and the result, so a factor is transposed first.
// CHECK-LABEL: @transposed_factor
//       CHECK: #ad_kernel.transposition
//       CHECK: #ad_kernel.product
func.func @transposed_factor(%a: !square, %b: !square) -> !square {
  %zeros = arith.constant dense<0.0> : !square
  %c = linalg.matmul indexing_maps = [#a, #transposed, #c]
      ins(%a, %b : !square, !square) outs(%zeros : !square) -> !square
  return %c : !square
}

// A factor that the body computes gets an array of its own.
// CHECK-LABEL: @computed_factor
//       CHECK: math.exp
//       CHECK: #ad_kernel.product
func.func @computed_factor(%a: !square, %b: !square) -> !square {
  %zeros = arith.constant dense<0.0> : !square
  %c = linalg.generic {indexing_maps = [#a, #b, #c], iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : !square, !square) outs(%zeros : !square) {
  ^bb0(%x: f32, %y: f32, %sum: f32):
    %e = math.exp %x : f32
    %term = arith.mulf %e, %y : f32
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> !square
  return %c : !square
}

// Only the rows that are read are computed.
// CHECK-LABEL: @trimmed
//       CHECK: ad_kernel.nest[%c40, {{.*}} #ad_kernel.product
func.func @trimmed(%a: !square, %b: !square) -> tensor<40x96xf32> {
  %zeros = arith.constant dense<0.0> : !square
  %c = linalg.matmul ins(%a, %b : !square, !square) outs(%zeros : !square) -> !square
  %part = tensor.extract_slice %c[8, 0] [40, 96] [1, 1] : !square to tensor<40x96xf32>
  %y = math.exp %part : tensor<40x96xf32>
  return %y : tensor<40x96xf32>
}

// Each element of the matrix is used once, so registers for a tile would gain nothing.
// CHECK-LABEL: @matrix_times_vector
//   CHECK-NOT: #ad_kernel.product
//       CHECK: #ad_kernel.loops
func.func @matrix_times_vector(%a: !square, %x: tensor<96xf32>) -> tensor<96xf32> {
  %zeros = arith.constant dense<0.0> : tensor<96xf32>
  %y = linalg.matvec ins(%a, %x : !square, tensor<96xf32>) outs(%zeros : tensor<96xf32>) -> tensor<96xf32>
  return %y : tensor<96xf32>
}
