// RUN: ad-opt %s --split-input-file --allow-unregistered-dialect --ad-derive="func=f" \
// RUN:   --ad-differentiate --verify-diagnostics=only-expected -o /dev/null

ml_program.global private mutable @saved(dense<0.0> : tensor<f32>) : tensor<f32>
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  // expected-error @below {{the derivative would pass through a global}}
  ml_program.global_store @saved = %x : tensor<f32>
  %again = ml_program.global_load @saved : tensor<f32>
  %y = arith.mulf %again, %x : tensor<f32>
  return %y : tensor<f32>
}

// -----

ml_program.global private mutable @saved(dense<0.0> : tensor<f32>) : tensor<f32>
func.func private @save(%x: tensor<f32>) {
  // expected-error @below {{the derivative would pass through a global}}
  ml_program.global_store @saved = %x : tensor<f32>
  return
}
func.func private @restore() -> tensor<f32> {
  %x = ml_program.global_load @saved : tensor<f32>
  return %x : tensor<f32>
}
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  call @save(%x) : (tensor<f32>) -> ()
  %y = call @restore() : () -> tensor<f32>
  return %y : tensor<f32>
}

// -----

func.func private @save(f64)
func.func private @restore() -> f64
func.func @f(%x: f64) -> f64 {
  // expected-error @below {{cannot differentiate the call to '@save': it may keep an active value}}
  // expected-note @below {{'ad.pure'}}
  call @save(%x) : (f64) -> ()
  %y = call @restore() : () -> f64
  return %y : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{cannot differentiate 'other.push': it may keep an active value}}
  "other.push"(%x) : (f64) -> ()
  %y = "other.pop"() : () -> f64
  return %y : f64
}

// -----

memref.global "private" @saved : memref<f64>
func.func @f(%x: f64) -> f64 {
  %written = memref.get_global @saved : memref<f64>
  // expected-error @below {{the derivative would pass through memory}}
  memref.store %x, %written[] : memref<f64>
  %read = memref.get_global @saved : memref<f64>
  %y = memref.load %read[] : memref<f64>
  return %y : f64
}
