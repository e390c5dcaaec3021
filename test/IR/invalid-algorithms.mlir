// RUN: ad-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: tensor<3xf64>) {
  // expected-error @below {{needs an operand of rank 2 or more}}
  %l = ad.cholesky %a : (tensor<3xf64>) -> tensor<3xf64>
  return
}

// -----

func.func @f(%a: tensor<2x3xf64>) {
  // expected-error @below {{needs 'tensor<3x3xf64>' as its matrix}}
  %l = ad.cholesky %a : (tensor<2x3xf64>) -> tensor<2x3xf64>
  return
}

// -----

func.func @f(%a: tensor<3x3xf64>, %b: tensor<3x1xf32>) {
  // expected-error @below {{needs 'tensor<3x1xf64>' as its right side}}
  %x = ad.triangular_solve %a, %b : (tensor<3x3xf64>, tensor<3x1xf32>) -> tensor<3x1xf64>
  return
}

// -----

func.func @f(%a: tensor<5x3xf64>) {
  // expected-error @below {{needs 'tensor<5x5xf64>' as its Q}}
  %q, %r = ad.qr full %a : (tensor<5x3xf64>) -> (tensor<5x3xf64>, tensor<3x3xf64>)
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // expected-error @below {{transforms a real input only forward}}
  %y = ad.fft inverse %x axes 1 : (tensor<4xf64>) -> tensor<3xcomplex<f64>>
  return
}

// -----

func.func @f(%x: tensor<3xcomplex<f64>>) {
  // expected-error @below {{just if it has both 'inverse' and a 'length'}}
  %y = ad.fft inverse %x axes 1 : (tensor<3xcomplex<f64>>) -> tensor<4xf64>
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // expected-error @below {{needs an operand of rank 2 or more}}
  %y = ad.fft %x axes 2 : (tensor<4xf64>) -> tensor<3xcomplex<f64>>
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // expected-error @below {{needs an operand for each key}}
  %i, %y = ad.sort %x keys 2 : (tensor<4xf64>) -> (tensor<4xi64>, tensor<4xf64>)
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // expected-error @below {{cannot take the first 5 of 4 elements}}
  %i, %y = ad.sort %x keys 1 first 5 : (tensor<4xf64>) -> (tensor<5xi64>, tensor<5xf64>)
  return
}

// -----

func.func @f(%x: tensor<4xindex>) {
  // expected-error @below {{cannot sort by keys of type 'index'}}
  %i, %y = ad.sort %x keys 1 : (tensor<4xindex>) -> (tensor<4xi64>, tensor<4xindex>)
  return
}

// -----

func.func @f(%x: tensor<4xf64>) {
  // expected-error @below {{cannot combine elements of type 'f64' by 'maxs'}}
  %y = ad.scatter maxs %x into %x {
  ^bb0(%i: index):
    ad.yield %i : index
  } : tensor<4xf64> into tensor<4xf64>
  return
}
