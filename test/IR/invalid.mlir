// RUN: ad-opt %s --split-input-file --verify-diagnostics

func.func @unknown(%x: f64) {
  // expected-error @below {{names '@missing', which is not a function of this module}}
  %dx = ad.grad @missing(%x) wrt [0] : (f64) -> f64
  return
}

// -----

func.func private @f(f64) -> f64
func.func @too_few_operands(%x: f64) {
  // expected-error @below {{must have type '(f64, f64) -> (f64, f64)'}}
  %y:2 = ad.jvp @f(%x) wrt [0] : (f64) -> (f64, f64)
  return
}

// -----

func.func private @f(f64) -> f64
func.func @rule_of_wrong_type(%x: f64) {
  // expected-error @below {{needs '@f' to have type '(f64, f64) -> (f64, f64)'}}
  %y = ad.custom_jvp @f(%x) wrt [0] rule @f : (f64) -> f64
  return
}

// -----

func.func private @f(f64) -> f32
func.func @partials_of_wrong_type(%x: f64) {
  // expected-error @below {{needs one result, of the same type as each argument in 'wrt'}}
  %y = ad.custom_partials @f(%x) wrt [0] rule @f : (f64) -> f32
  return
}

// -----

func.func private @f(f64, f64) -> f64
func.func @linear_argument_not_last(%x: f64) {
  // expected-error @below {{needs 'wrt' to be the last arguments in order}}
  %y = ad.custom_transpose @f(%x, %x) wrt [0] rule @f : (f64, f64) -> f64
  return
}

// -----

func.func private @f(f64) -> f64
func.func @axis_out_of_range(%x: tensor<3xf64>) {
  // expected-error @below {{cannot take values of type 'f64' along axis 1 of operand 0}}
  %y = ad.batch @f(%x) axes [1] : (tensor<3xf64>) -> tensor<3xf64>
  return
}

// -----

func.func private @f(f64) -> f64
func.func @no_axis(%x: f64) {
  // expected-error @below {{needs an operand with a batch axis}}
  %y = ad.batch @f(%x) axes [-1] : (f64) -> tensor<3xf64>
  return
}

// -----

func.func @region_of_wrong_type(%x: f64) {
  // expected-error @below {{needs a region of type '(f64) -> f32'}}
  %y = ad.linear(%x) : (f64) -> f32 {
  ^bb0(%t: f64):
    ad.yield %t : f64
  }
  return
}

// -----

func.func @size_missing() {
  // expected-error @below {{needs 1 dynamic size(s), but has 0}}
  %zero = ad.zero : tensor<?xf64>
  return
}

// -----

func.func @unknown_growth(%n: index) {
  // expected-error @below {{'ad.checkpoint' must be "sqrt" or "log", on an 'scf.for'}}
  scf.for %i = %n to %n step %n {
  } {ad.checkpoint = "cube"}
  return
}

// -----

func.func @exact_zero(%x: f64) {
  // expected-error @below {{'ad.exact_zero' takes no value, and goes on an 'ad.scale'}}
  %y = arith.mulf %x, %x {ad.exact_zero} : f64
  return
}

// -----

// expected-error @below {{the 'ad' dialect has no attribute "ad.unknown"}}
func.func private @unknown_attribute() attributes {ad.unknown}

// -----

func.func @scatter_of_unsigned(%x: tensor<ui8>) {
  // expected-error @below {{cannot add elements of type 'ui8'}}
  %y = ad.scatter_add %x into %x {
    ad.yield
  } : tensor<ui8> into tensor<ui8>
  return
}

// -----

func.func @other_residuals(%x: f32) {
  // expected-error @below {{has residuals that do not match}}
  %tape = "ad.tape"(%x) : (f32) -> !ad.tape<f64>
  return
}

// -----

func.func private @takes_tape(%x: f64, %tape: !ad.tape<f64>) -> f64 {
  return %x : f64
}
func.func @through_a_tape(%x: f64, %tape: !ad.tape<f64>) {
  // expected-error @below {{it takes or returns a tape}}
  %y, %dy = ad.jvp @takes_tape(%x, %tape, %x) wrt [0] : (f64, !ad.tape<f64>, f64) -> (f64, f64)
  return
}

// -----

func.func private @allocates(%x: f64) -> memref<f64> {
  %buffer = memref.alloc() : memref<f64>
  return %buffer : memref<f64>
}
func.func @batch_of_buffers(%x: tensor<4xf64>) {
  // expected-error @below {{cannot make a batch of results of type}}
  %y = ad.batch @allocates(%x) axes [0] : (tensor<4xf64>) -> memref<f64>
  return
}

// -----

func.func private @same(%x: f64) -> f64 {
  return %x : f64
}
func.func @other_results(%x: tensor<4xf64>) {
  // expected-error @below {{must have type '(tensor<4xf64>) -> tensor<4xf64>', but has}}
  %y = ad.batch @same(%x) axes [0] : (tensor<4xf64>) -> f64
  return
}

// -----

func.func private @same(%x: f64) -> f64 {
  return %x : f64
}
func.func @rule_without_tangents(%x: f64) {
  // expected-error @below {{needs '@same' to have type '(f64, f64) -> (f64, f64)', but it has}}
  %y = ad.custom_jvp @same(%x) wrt [0] rule @same : (f64) -> f64
  return
}
