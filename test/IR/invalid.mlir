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
