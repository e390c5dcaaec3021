// RUN: ad-opt %s --ad-simplify | FileCheck %s

// CHECK-LABEL: @smallest_matrices_stay_in_registers
//       CHECK: scf.forall
//   CHECK-NOT: scf.for
//       CHECK: tensor.from_elements
func.func @smallest_matrices_stay_in_registers(%a: tensor<?x3x3xf64>) -> tensor<?x3x3xf64> {
  %l = ad.cholesky %a : (tensor<?x3x3xf64>) -> tensor<?x3x3xf64>
  return %l : tensor<?x3x3xf64>
}

// CHECK-LABEL: @small_matrices_are_loops
//       CHECK: scf.forall
//       CHECK: scf.for
//   CHECK-NOT: ad_kernel.routine
func.func @small_matrices_are_loops(%a: tensor<50x16x16xf64>) -> tensor<50x16x16xf64> {
  %l = ad.cholesky %a : (tensor<50x16x16xf64>) -> tensor<50x16x16xf64>
  return %l : tensor<50x16x16xf64>
}

// CHECK-LABEL: @large_and_dynamic_matrices_are_calls
//       CHECK: ad_kernel.routine "ad.routine.cholesky"
//       CHECK: cf.assert
//       CHECK: ad_kernel.routine "ad.routine.cholesky"
func.func @large_and_dynamic_matrices_are_calls(%a: tensor<17x17xf64>, %b: tensor<?x?xf32>)
    -> (tensor<17x17xf64>, tensor<?x?xf32>) {
  %l = ad.cholesky %a : (tensor<17x17xf64>) -> tensor<17x17xf64>
  %m = ad.cholesky %b : (tensor<?x?xf32>) -> tensor<?x?xf32>
  return %l, %m : tensor<17x17xf64>, tensor<?x?xf32>
}

// CHECK-LABEL: @shared_factors_leave_the_loop
//       CHECK: ad_kernel.routine "ad.routine.lu"
//       CHECK: scf.for
//       CHECK: ad_kernel.routine "ad.routine.solve"
func.func @shared_factors_leave_the_loop(%a: tensor<30x30xf64>, %b: tensor<30x1xf64>, %n: index)
    -> tensor<30x1xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%x = %b) -> tensor<30x1xf64> {
    %m = arith.mulf %a, %a : tensor<30x30xf64>
    %lu, %pivots, %rows = ad.lu %m
        : (tensor<30x30xf64>) -> (tensor<30x30xf64>, tensor<30xi32>, tensor<30xi32>)
    %next = ad.solve %m, %x with %lu, %rows
        : (tensor<30x30xf64>, tensor<30x1xf64>, tensor<30x30xf64>, tensor<30xi32>) -> tensor<30x1xf64>
    scf.yield %next : tensor<30x1xf64>
  }
  return %y : tensor<30x1xf64>
}
