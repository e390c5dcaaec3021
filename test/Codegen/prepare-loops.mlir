// RUN: ad-opt %s --ad-simplify --ad-prepare-loops | FileCheck %s

#same = affine_map<(i) -> (i)>
#add = {indexing_maps = [#same, #same], iterator_types = ["parallel"]}

// A sum into most of a tensor becomes a sum with a padded one, which fuses.
// CHECK-LABEL: @stencil_adjoint
//   CHECK-NOT: tensor.insert_slice
//       CHECK: tensor.pad
func.func @stencil_adjoint(%sum: tensor<100xf32>, %term: tensor<98xf32>) -> tensor<100xf32> {
  %old = tensor.extract_slice %sum[1] [98] [1] : tensor<100xf32> to tensor<98xf32>
  %added = linalg.generic #add ins(%term : tensor<98xf32>) outs(%old : tensor<98xf32>) {
  ^bb0(%new: f32, %total: f32):
    %more = arith.addf %total, %new : f32
    linalg.yield %more : f32
  } -> tensor<98xf32>
  %y = tensor.insert_slice %added into %sum[1] [98] [1] : tensor<98xf32> into tensor<100xf32>
  return %y : tensor<100xf32>
}

#a = affine_map<(i, j, k) -> (i, k)>
#b = affine_map<(i, j, k) -> (k, j)>
#c = affine_map<(i, j, k) -> (i, j)>
#matmul = {indexing_maps = [#a, #b, #c], iterator_types = ["parallel", "parallel", "reduction"]}
!state = tensor<4x32xf32>
!weights = tensor<32x32xf32>

// The inputs of all steps are multiplied at once, before the loop.
// CHECK-LABEL: @input_products
//       CHECK: linalg.generic {{.*}} outs(%{{.*}} : tensor<10x4x32xf32>)
//       CHECK: scf.for
func.func @input_products(%inputs: tensor<10x4x32xf32>, %w: !weights, %start: !state) -> !state {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %zero = arith.constant 0.0 : f32
  %y = scf.for %i = %c0 to %c10 step %c1 iter_args(%state = %start) -> !state {
    %x = tensor.extract_slice %inputs[%i, 0, 0] [1, 4, 32] [1, 1, 1] : tensor<10x4x32xf32> to !state
    %empty = tensor.empty() : !state
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : !state) -> !state
    %product = linalg.generic #matmul ins(%x, %w : !state, !weights) outs(%zeros : !state) {
    ^bb0(%u: f32, %v: f32, %sum: f32):
      %term = arith.mulf %u, %v : f32
      %more = arith.addf %sum, %term : f32
      linalg.yield %more : f32
    } -> !state
    %next = arith.mulf %state, %product : !state
    scf.yield %next : !state
  }
  return %y : !state
}

// A weight's gradient is one product over all steps, after the loop.
// CHECK-LABEL: @weight_gradient
//       CHECK: scf.for
//       CHECK:   scf.yield
//       CHECK: linalg.generic {{.*}} ins({{.*}} : tensor<10x32x4xf32>, tensor<10x4x32xf32>)
func.func @weight_gradient(%inputs: tensor<10x32x4xf32>, %w: !weights, %start: !state) -> !weights {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c10 = arith.constant 10 : index
  %y:2 = scf.for %i = %c0 to %c10 step %c1 iter_args(%state = %start, %total = %w) -> (!state, !weights) {
    %x = tensor.extract_slice %inputs[%i, 0, 0] [1, 32, 4] [1, 1, 1] : tensor<10x32x4xf32> to tensor<32x4xf32>
    %added = linalg.generic #matmul ins(%x, %state : tensor<32x4xf32>, !state) outs(%total : !weights) {
    ^bb0(%u: f32, %v: f32, %sum: f32):
      %term = arith.mulf %u, %v : f32
      %more = arith.addf %sum, %term : f32
      linalg.yield %more : f32
    } -> !weights
    %next = math.tanh %state : !state
    scf.yield %next, %added : !state, !weights
  }
  return %y#1 : !weights
}

// A tiny state is carried as scalars.
// CHECK-LABEL: @tiny_carry
//       CHECK: scf.for {{.*}} -> (f64, f64)
func.func @tiny_carry(%x: tensor<2xf64>, %n: index) -> tensor<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%state = %x) -> tensor<2xf64> {
    %next = math.sin %state : tensor<2xf64>
    scf.yield %next : tensor<2xf64>
  }
  return %y : tensor<2xf64>
}

// A long loop that may reorder its sums runs in blocks, whose totals are in f64.
// CHECK-LABEL: @long_sum
//       CHECK: scf.for {{.*}}f64
//       CHECK:   scf.for {{.*}} -> (f32)
func.func @long_sum(%x: f32, %n: index) -> f32 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zero) -> f32 {
    %next = arith.addf %sum, %x : f32
    scf.yield %next : f32
  } {ad.reorders_sums}
  return %y : f32
}

// A kernel takes the sums of both parts, so they need no wider type.
// CHECK-LABEL: @complex_sum
// CHECK-COUNT-2: arith.addf {{.*}} : f32
func.func @complex_sum(%x: tensor<?xcomplex<f32>>, %start: tensor<complex<f32>>) -> tensor<complex<f32>> {
  %y = linalg.reduce { complex.add } ins(%x : tensor<?xcomplex<f32>>) outs(%start : tensor<complex<f32>>) dimensions = [0]
  return %y : tensor<complex<f32>>
}

// Slices that cover their zeros need none.
// CHECK-LABEL: @covered_zeros
//       CHECK: %[[EMPTY:.+]] = tensor.empty()
//       CHECK: tensor.insert_slice %arg0 into %[[EMPTY]]
func.func @covered_zeros(%a: tensor<50xf32>, %b: tensor<50xf32>) -> tensor<100xf32> {
  %zeros = arith.constant dense<0.0> : tensor<100xf32>
  %half = tensor.insert_slice %a into %zeros[0] [50] [1] : tensor<50xf32> into tensor<100xf32>
  %y = tensor.insert_slice %b into %half[50] [50] [1] : tensor<50xf32> into tensor<100xf32>
  return %y : tensor<100xf32>
}

// What a primal and its adjoint both compute is computed once.
// CHECK-LABEL: @common_work
//       CHECK: math.exp
//   CHECK-NOT: math.exp
func.func @common_work(%x: tensor<50xf32>) -> (tensor<50xf32>, tensor<50xf32>) {
  %a = math.exp %x : tensor<50xf32>
  %b = math.exp %x : tensor<50xf32>
  return %a, %b : tensor<50xf32>, tensor<50xf32>
}
