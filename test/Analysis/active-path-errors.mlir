// RUN: ad-opt %s --split-input-file --allow-unregistered-dialect --ad-derive="func=f" \
// RUN:   --ad-differentiate --verify-diagnostics=only-expected

// expected-note @below {{it depends on argument 0 of '@f'}}
func.func @f(%x: f64) -> f64 {
  // expected-error @below {{cannot differentiate 'other.op': it has no derivative rule}}
  // expected-note @below {{'ad.stop_gradient'}}
  %y = "other.op"(%x) : (f64) -> f64
  return %y : f64
}

// -----

func.func private @bessel(f64) -> f64
func.func @f(%x: f64) -> f64 {
  // expected-error @below {{cannot differentiate the call to '@bessel': it has no body}}
  %y = func.call @bessel(%x) : (f64) -> f64
  return %y : f64
}

// -----

// expected-error @below {{cannot differentiate '@f': it has no body}}
func.func private @f(f64) -> f64

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{it takes the bits of a float, and they come back as a float}}
  %bits = arith.bitcast %x : f64 to i64
  %more = arith.addi %bits, %bits : i64
  %y = arith.bitcast %more : i64 to f64
  return %y : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  %cell = memref.alloca() : memref<f64>
  // expected-error @below {{the derivative would pass through memory}}
  memref.store %x, %cell[] : memref<f64>
  %y = memref.load %cell[] : memref<f64>
  return %y : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  %cells = memref.alloc() : memref<4xf64>
  %alias = memref.cast %cells : memref<4xf64> to memref<?xf64>
  affine.for %i = 0 to 4 {
    // expected-error @below {{the derivative would pass through memory}}
    affine.store %x, %cells[%i] : memref<4xf64>
  }
  %y = affine.load %alias[0] : memref<?xf64>
  return %y : f64
}

// -----

memref.global "private" @cell : memref<f64>
func.func private @put(%x: f64) {
  %cell = memref.get_global @cell : memref<f64>
  memref.store %x, %cell[] : memref<f64>
  return
}
func.func private @get() -> f64 {
  %cell = memref.get_global @cell : memref<f64>
  %x = memref.load %cell[] : memref<f64>
  return %x : f64
}
func.func @f(%x: f64) -> f64 {
  // expected-error @below {{the call to '@put': the derivative would pass through memory}}
  func.call @put(%x) : (f64) -> ()
  %y = func.call @get() : () -> f64
  return %y : f64
}

// -----

func.func @f(%x: f64) -> f64 {
  // expected-error @below {{it is unstructured control flow}}
  // expected-note @below {{lift it to 'scf' first}}
  cf.br ^next(%x : f64)
^next(%y: f64):
  return %y : f64
}

// -----

func.func @f(%x: tensor<2xf64>) -> tensor<2xf64> {
  // expected-error @below {{its result of type 'tensor<*xf64>' cannot carry a derivative}}
  %any = tensor.cast %x : tensor<2xf64> to tensor<*xf64>
  %y = tensor.cast %any : tensor<*xf64> to tensor<2xf64>
  return %y : tensor<2xf64>
}

// -----

func.func private @g(f64, f64) -> f64
func.func private @slope(f64, f64) -> f64
func.func @f(%x: f64) -> f64 {
  // expected-error @below {{in operand 1, which its custom rule does not cover}}
  %y = ad.custom_partials @g(%x, %x) wrt [0] rule @slope : (f64, f64) -> f64
  return %y : f64
}

// -----

// expected-error @below {{it holds a request that needs this very function}}
func.func @f(%x: f64) -> f64 {
  %y = ad.grad @f(%x) wrt [0] : (f64) -> f64
  return %y : f64
}
