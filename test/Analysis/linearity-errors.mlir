// RUN: ad-opt %s --split-input-file --ad-differentiate --verify-diagnostics=only-expected

func.func @square(%x: f64) -> f64 {
  %y = ad.linear(%x) : (f64) -> f64 {
  // expected-note @below {{depends on this linear input}}
  ^bb0(%t: f64):
    // expected-error @below {{'arith.mulf' breaks linearity: it multiplies two linear values}}
    %product = arith.mulf %t, %t : f64
    ad.yield %product : f64
  }
  return %y : f64
}

// -----

func.func @affine(%x: f64, %shift: f64) -> f64 {
  %y = ad.linear(%x) : (f64) -> f64 {
  ^bb0(%t: f64):
    // expected-error @below {{one of its terms is neither linear nor known to be zero}}
    %sum = arith.addf %t, %shift : f64
    ad.yield %sum : f64
  }
  return %y : f64
}

// -----

func.func @constant(%x: f64) -> f64 {
  %y = ad.linear(%x) : (f64) -> f64 {
  ^bb0(%t: f64):
    // expected-error @below {{one of its terms is neither linear nor known to be zero}}
    ad.yield %x : f64
  }
  return %y : f64
}

// -----

func.func private @inverse(%a: f64, %x: f64) -> f64 {
  // expected-error @below {{'arith.divf' breaks linearity: it is not linear in an operand}}
  %y = arith.divf %a, %x : f64
  return %y : f64
}
func.func @transposed(%a: f64, %dy: f64) -> f64 {
  %dx = ad.transpose @inverse(%a, %dy) wrt [1] : (f64, f64) -> f64
  return %dx : f64
}

// -----

func.func private @g(f64) -> f64
func.func private @rule(%x: f64, %dx: f64) -> (f64, f64) {
  // expected-error @below {{'math.sin' breaks linearity: it uses a linear value}}
  %dy = math.sin %dx : f64
  return %x, %dy : f64, f64
}
func.func private @f(%x: f64) -> f64 {
  %y = ad.custom_jvp @g(%x) wrt [0] rule @rule : (f64) -> f64
  return %y : f64
}
func.func @gradient(%x: f64) -> f64 {
  %dx = ad.grad @f(%x) wrt [0] : (f64) -> f64
  return %dx : f64
}

// -----

func.func private @g(f64) -> f64
func.func private @rule(%x: f64, %dx: f64) -> (f64, f64) {
  return %dx, %dx : f64, f64
}
// expected-error @below {{result 0 of '@f' depends on a tangent}}
func.func private @f(%x: f64) -> f64 {
  %y = ad.custom_jvp @g(%x) wrt [0] rule @rule : (f64) -> f64
  return %y : f64
}
func.func @gradient(%x: f64) -> f64 {
  %dx = ad.grad @f(%x) wrt [0] : (f64) -> f64
  return %dx : f64
}

// -----

func.func private @external(f64) -> f64
func.func private @f(%x: f64) -> f64 {
  // expected-error @below {{declare its transpose with 'ad.custom_transpose'}}
  %y = func.call @external(%x) : (f64) -> f64
  return %y : f64
}
func.func @transposed(%dy: f64) -> f64 {
  %dx = ad.transpose @f(%dy) wrt [0] : (f64) -> f64
  return %dx : f64
}

// -----

#all = affine_map<(i) -> (i)>
#one = affine_map<(i) -> ()>
func.func private @f(%x: tensor<3xf64>, %start: tensor<f64>) -> tensor<f64> {
  %y:2 = linalg.generic {indexing_maps = [#all, #one, #one], iterator_types = ["reduction"]}
      ins(%x : tensor<3xf64>) outs(%start, %start : tensor<f64>, tensor<f64>) {
  ^bb0(%element: f64, %largest: f64, %unused: f64):
    // expected-error @below {{'arith.maximumf' breaks linearity}}
    %larger = arith.maximumf %element, %largest : f64
    %product = arith.mulf %element, %unused : f64
    linalg.yield %larger, %product : f64, f64
  } -> (tensor<f64>, tensor<f64>)
  return %y#0 : tensor<f64>
}
func.func @transposed(%start: tensor<f64>, %dy: tensor<f64>) -> tensor<3xf64> {
  %dx = ad.transpose @f(%start, %dy) wrt [0] : (tensor<f64>, tensor<f64>) -> tensor<3xf64>
  return %dx : tensor<3xf64>
}
