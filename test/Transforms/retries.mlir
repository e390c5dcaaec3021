// Only a derivative in which an inexact zero may meet a pole or a kink gets a second version.
// RUN: ad-opt %s --split-input-file --ad-derive="func=f mode=jvp" --ad-jvp | FileCheck %s

// CHECK-LABEL: func.func @cosine_of_a_root
//       CHECK: ad.needs_retry forward
func.func @cosine_of_a_root() { return }
func.func @f(%x: f64) -> f64 {
  %r = math.sqrt %x : f64
  %y = math.cos %r : f64
  return %y : f64
}

// -----

// CHECK-LABEL: func.func @factor_without_a_pole
//   CHECK-NOT: ad.needs_retry
func.func @factor_without_a_pole() { return }
func.func @f(%x: f64) -> f64 {
  %r = math.sqrt %x : f64
  %y = arith.mulf %x, %r : f64
  return %y : f64
}

// -----

// CHECK-LABEL: func.func @root_of_a_positive_sum
//   CHECK-NOT: ad.needs_retry
func.func @root_of_a_positive_sum() { return }
func.func @f(%x: f64) -> f64 {
  %epsilon = arith.constant 1.0e-6 : f64
  %square = arith.mulf %x, %x : f64
  %sum = arith.addf %square, %epsilon : f64
  %r = math.sqrt %sum : f64
  %y = math.cos %r : f64
  return %y : f64
}

// -----

// CHECK-LABEL: func.func @infinity_that_stays_infinite
//   CHECK-NOT: ad.needs_retry
func.func @infinity_that_stays_infinite() { return }
func.func @f(%x: f64, %sigma: f64) -> f64 {
  %z = arith.divf %x, %sigma : f64
  %y = arith.mulf %z, %z : f64
  return %y : f64
}

// -----

// CHECK-LABEL: func.func @first_derivative_at_a_kink
//   CHECK-NOT: ad.needs_retry
func.func @first_derivative_at_a_kink() { return }
func.func @f(%x: f64) -> f64 {
  %a = math.absf %x : f64
  %y = arith.mulf %a, %a : f64
  return %y : f64
}

// -----

// CHECK-LABEL: func.func @second_derivative_at_a_kink
//       CHECK: ad.needs_retry forward
func.func @second_derivative_at_a_kink(%x: f64) -> f64 {
  %a = math.absf %x : f64
  %y = arith.mulf %a, %a : f64
  return %y : f64
}
func.func @f(%x: f64) -> f64 {
  %slope = ad.grad @second_derivative_at_a_kink(%x) wrt [0] : (f64) -> f64
  return %slope : f64
}
