// RUN: ad-opt %s --split-input-file --ad-derive="func=f mode=grad" --ad-differentiate | FileCheck %s

// A statistic that is only written, and weights that are only read.
// CHECK-LABEL: func.func @f_grad(
//       CHECK:   ml_program.global_store @statistic
ml_program.global private mutable @statistic(dense<0.0> : tensor<f32>) : tensor<f32>
ml_program.global private mutable @weight(dense<2.0> : tensor<f32>) : tensor<f32>
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  ml_program.global_store @statistic = %x : tensor<f32>
  %w = ml_program.global_load @weight : tensor<f32>
  %y = arith.mulf %w, %x : tensor<f32>
  return %y : tensor<f32>
}

// -----

// A pure function cannot give back what another call kept.
// CHECK-LABEL: func.func @f_grad(
//       CHECK:   call @log_value
func.func private @log_value(f64)
func.func private @constant() -> f64 attributes {ad.pure}
func.func @f(%x: f64) -> f64 {
  call @log_value(%x) : (f64) -> ()
  %c = call @constant() : () -> f64
  %y = arith.mulf %c, %x : f64
  return %y : f64
}
