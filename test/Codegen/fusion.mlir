// What --ad-form-kernels joins, computes again, and keeps apart.
// RUN: ad-opt %s --ad-simplify --ad-prepare-loops --ad-form-kernels="%target" | FileCheck %s

!vector = tensor<1024xf32>
!matrix = tensor<64x256xf32>

// An array with one reader is computed where it is read.
// CHECK-LABEL: @one_reader
//       CHECK: ad_kernel.nest
//       CHECK:   math.exp
//  CHECK-NEXT:   math.sin
//   CHECK-NOT: ad_kernel.nest
func.func @one_reader(%x: !vector) -> !vector {
  %e = math.exp %x : !vector
  %y = math.sin %e : !vector
  return %y : !vector
}

// A cheap array is computed again by each reader.
// CHECK-LABEL: @cheap_is_recomputed
//       CHECK: ad_kernel.nest
//       CHECK:   arith.negf
//  CHECK-NEXT:   math.exp
//       CHECK: ad_kernel.nest
//       CHECK:   arith.negf
//  CHECK-NEXT:   math.sin
func.func @cheap_is_recomputed(%x: !vector) -> (tensor<500xf32>, tensor<600xf32>) {
  %shared = arith.negf %x : !vector
  %left = tensor.extract_slice %shared[0] [500] [1] : !vector to tensor<500xf32>
  %right = tensor.extract_slice %shared[400] [600] [1] : !vector to tensor<600xf32>
  %a = math.exp %left : tensor<500xf32>
  %b = math.sin %right : tensor<600xf32>
  return %a, %b : tensor<500xf32>, tensor<600xf32>
}

// A costly one is stored.
// CHECK-LABEL: @costly_is_stored
//       CHECK: math.tanh
//  CHECK-NEXT: ad_kernel.write
//   CHECK-NOT: math.tanh
func.func @costly_is_stored(%x: !vector) -> (tensor<500xf32>, tensor<600xf32>) {
  %shared = math.tanh %x : !vector
  %left = tensor.extract_slice %shared[0] [500] [1] : !vector to tensor<500xf32>
  %right = tensor.extract_slice %shared[400] [600] [1] : !vector to tensor<600xf32>
  %a = math.exp %left : tensor<500xf32>
  %b = math.sin %right : tensor<600xf32>
  return %a, %b : tensor<500xf32>, tensor<600xf32>
}

// Two readers of one array share its loads.
// CHECK-LABEL: @siblings
//       CHECK: ad_kernel.read
//   CHECK-NOT: ad_kernel.{{read|nest}}
func.func @siblings(%x: !vector) -> (!vector, !vector) {
  %a = math.exp %x : !vector
  %b = math.sin %x : !vector
  return %a, %b : !vector, !vector
}

// A reshape does not keep two nests apart: the loop of one is split like those of the other.
// CHECK-LABEL: @across_a_reshape
//       CHECK: ad_kernel.nest
//   CHECK-NOT: ad_kernel.nest
func.func @across_a_reshape(%x: tensor<16384xf32>, %y: !matrix) -> (tensor<16384xf32>, !matrix) {
  %e = math.exp %x : tensor<16384xf32>
  %rows = tensor.expand_shape %e [[0, 1]] output_shape [64, 256] : tensor<16384xf32> into !matrix
  %z = arith.mulf %rows, %y : !matrix
  return %e, %z : tensor<16384xf32>, !matrix
}

// A slice is never copied, even for a product, which computes nothing of its factors.
// CHECK-LABEL: @reads_through_a_view
//   CHECK-NOT: tensor.extract_slice
//       CHECK: ad_kernel.launch ins({{.*}}%arg0
//   CHECK-NOT: ad_kernel.launch
func.func @reads_through_a_view(%a: !matrix, %b: tensor<64x64xf32>) -> tensor<64x64xf32> {
  %part = tensor.extract_slice %a[0, 8] [64, 64] [1, 1] : !matrix to tensor<64x64xf32>
  %zeros = arith.constant dense<0.0> : tensor<64x64xf32>
  %c = linalg.matmul ins(%part, %b : tensor<64x64xf32>, tensor<64x64xf32>)
                     outs(%zeros : tensor<64x64xf32>) -> tensor<64x64xf32>
  return %c : tensor<64x64xf32>
}

// Nests that work through the same rows run tile by tile, and their sums never leave the kernel.
// CHECK-LABEL: @rows_together
//       CHECK: ad_kernel.launch {{.*}} tile =
//       CHECK:   ad_kernel.buffer : memref<64xf32>
//       CHECK:   ad_kernel.nest{{.*}} swept 0
//       CHECK:   ad_kernel.nest{{.*}} swept 0
//   CHECK-NOT: ad_kernel.launch
func.func @rows_together(%x: !matrix) -> !matrix {
  %zeros = arith.constant dense<0.0> : tensor<64xf32>
  %sums = linalg.reduce { arith.addf } ins(%x : !matrix) outs(%zeros : tensor<64xf32>) dimensions = [1]
  %empty = tensor.empty() : !matrix
  %spread = linalg.broadcast ins(%sums : tensor<64xf32>) outs(%empty : !matrix) dimensions = [1]
  %y = arith.divf %x, %spread : !matrix
  return %y : !matrix
}

// A sum of three terms is elementwise work.
// CHECK-LABEL: @short_sum
//       CHECK: ad_kernel.nest[%c1024]
//       CHECK:   ad_kernel.write assign
func.func @short_sum(%x: tensor<1024x3xf32>) -> !vector {
  %zeros = arith.constant dense<0.0> : !vector
  %y = linalg.reduce { arith.addf } ins(%x : tensor<1024x3xf32>) outs(%zeros : !vector) dimensions = [1]
  return %y : !vector
}

// A long sum into three coordinates is three sums.
// CHECK-LABEL: @few_coordinates
//       CHECK: ad_kernel.nest[%c1024]
// CHECK-COUNT-3: ad_kernel.write addf
func.func @few_coordinates(%x: tensor<1024x3xf32>) -> tensor<3xf32> {
  %zeros = arith.constant dense<0.0> : tensor<3xf32>
  %y = linalg.reduce { arith.addf } ins(%x : tensor<1024x3xf32>) outs(%zeros : tensor<3xf32>) dimensions = [0]
  return %y : tensor<3xf32>
}

// A tiny tensor needs no kernel.
// CHECK-LABEL: @tiny
//   CHECK-NOT: ad_kernel.launch
//       CHECK: math.sin {{.*}} vector<3xf32>
func.func @tiny(%x: tensor<3xf32>) -> tensor<3xf32> {
  %y = math.sin %x : tensor<3xf32>
  return %y : tensor<3xf32>
}

// What every step would compute is computed before the loop.
// CHECK-LABEL: @invariant
//       CHECK: math.exp
//       CHECK: scf.for
//   CHECK-NOT:   math.exp
func.func @invariant(%x: !matrix, %rates: tensor<256xf32>, %n: index) -> !matrix {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%state = %x) -> !matrix {
    %factors = math.exp %rates : tensor<256xf32>
    %empty = tensor.empty() : !matrix
    %spread = linalg.broadcast ins(%factors : tensor<256xf32>) outs(%empty : !matrix) dimensions = [0]
    %next = arith.mulf %state, %spread : !matrix
    scf.yield %next : !matrix
  }
  return %y : !matrix
}
