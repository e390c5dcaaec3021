// RUN: ad-opt %s --ad-derive="func=f wrt=0,1" --ad-differentiate=strong-zero=false | FileCheck %s

// The image has a convolution for each residue of the stride. The filter has a matrix product.
// CHECK-LABEL: func.func @f_vjp
//   CHECK-NOT:   "reduction"
//   CHECK-DAG:   linalg.conv_1d_ncw_fcw {dilations = dense<1> {{.*}} -> tensor<2x3x5xf32>
//   CHECK-DAG:   linalg.conv_1d_ncw_fcw {dilations = dense<1> {{.*}} -> tensor<2x3x4xf32>
//   CHECK-DAG:   linalg.matmul {{.*}} -> tensor<5x9xf32>
//   CHECK-NOT:   "reduction"
func.func @f(%x: tensor<2x3x9xf32>, %w: tensor<5x3x3xf32>, %y: tensor<2x5x4xf32>) -> tensor<2x5x4xf32> {
  %sum = linalg.conv_1d_ncw_fcw {strides = dense<2> : tensor<1xi64>}
      ins(%x, %w : tensor<2x3x9xf32>, tensor<5x3x3xf32>) outs(%y : tensor<2x5x4xf32>)
      -> tensor<2x5x4xf32>
  return %sum : tensor<2x5x4xf32>
}
