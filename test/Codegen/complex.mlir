// RUN: ad-opt %s --ad-simplify --ad-prepare-loops | FileCheck %s --implicit-check-not='complex<'
// RUN: ad-opt %s --ad-lower-to-llvm="cpu=x86-64-v3 triple=x86_64-linux-gnu threads=1 until=kernels" \
// RUN:   | FileCheck %s --check-prefix=KERNELS
// RUN: ad-opt %s --ad-lower-to-llvm="cpu=x86-64-v3 triple=x86_64-linux-gnu threads=1 until=vectorized" \
// RUN:   | FileCheck %s --check-prefix=VECTORS
// RUN: ad-opt %s --ad-simplify --ad-prepare-loops=optimize=false | FileCheck %s --check-prefix=PLAIN

// VECTORS-NOT: llvm.intr.masked.{{gather|scatter}}

!z = complex<f32>
!row = tensor<256x!z>
!matrix = tensor<64x64x!z>

// CHECK-LABEL: func.func @parts_are_stored_together(
//  CHECK-SAME: -> (tensor<256x2xf32> {ad_kernel.pairs})
// KERNELS-LABEL: @parts_are_stored_together
//       KERNELS: ad_kernel.nest{{.*}}vector = 0
//   KERNELS-NOT: ad_kernel.nest
// KERNELS-COUNT-2: ad_kernel.write assign
// PLAIN: complex.mul
func.func @parts_are_stored_together(%a: !row, %b: !row) -> !row {
  %empty = tensor.empty() : !row
  %c = linalg.map { complex.mul } ins(%a, %b : !row, !row) outs(%empty : !row)
  return %c : !row
}

// KERNELS-LABEL: @four_real_products
// KERNELS-COUNT-4: product = #ad_kernel.product
func.func @four_real_products(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
  %y = linalg.matmul ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %y : !matrix
}

func.func private @host(!row) -> !row attributes {ad.host = 0 : i64}

// CHECK-LABEL: func.func @pairs_pass_through(
//   CHECK-NOT: _slice
//       CHECK: return
func.func @pairs_pass_through(%a: tensor<16x16x!z>) -> tensor<2x128x!z> {
  %flat = tensor.collapse_shape %a [[0, 1]] : tensor<16x16x!z> into !row
  %once = func.call @host(%flat) : (!row) -> !row
  %twice = func.call @host(%once) : (!row) -> !row
  %y = tensor.expand_shape %twice [[0, 1]] output_shape [2, 128] : !row into tensor<2x128x!z>
  return %y : tensor<2x128x!z>
}

// CHECK-LABEL: func.func @parallel_loop(
//       CHECK: scf.forall {{.*}} -> (tensor<256xf32>, tensor<256xf32>)
// CHECK-COUNT-2: tensor.parallel_insert_slice
func.func @parallel_loop(%x: !row) -> !row {
  %y = scf.forall (%i) in (256) shared_outs(%out = %x) -> !row {
    %z = tensor.extract %x[%i] : !row
    %square = complex.mul %z, %z : !z
    %part = tensor.from_elements %square : tensor<1x!z>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1x!z> into !row
    }
  }
  return %y : !row
}
