// Valid programs that a transform refuses.
// RUN: ad-opt %s --split-input-file --ad-differentiate --verify-diagnostics -o /dev/null

func.func private @allocates(%n: index) -> f64 {
  // expected-error @below {{cannot batch 'memref.alloc': no tensor can hold a batch of its results}}
  %buffer = memref.alloc(%n) : memref<?xf64>
  %y = memref.load %buffer[%n] : memref<?xf64>
  return %y : f64
}
func.func @batch_of_buffers(%n: tensor<4xindex>) -> tensor<4xf64> {
  %y = ad.batch @allocates(%n) axes [0] : (tensor<4xindex>) -> tensor<4xf64>
  return %y : tensor<4xf64>
}

// -----

%x = arith.constant 1.0 : f64
// expected-error @below {{'ad.linear' must be inside a 'func.func'}}
%y = ad.linear(%x) : (f64) -> f64 {
^bb0(%t: f64):
  ad.yield %t : f64
}

// -----

func.func private @carries_unranked(%x: f64, %a: tensor<i32>, %b: tensor<i32>, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y:3 = scf.for %i = %c0 to %n step %c1 iter_args(%state = %x, %p = %a, %q = %b) -> (f64, tensor<i32>, tensor<i32>) {
    // expected-error @below {{reverse mode needs this value from every step, but no tensor can hold its type}}
    %view = tensor.cast %p : tensor<i32> to tensor<*xi32>
    %next = ad.custom_vjp @first(%state, %view) wrt [0] forward @keep backward @give : (f64, tensor<*xi32>) -> f64
    scf.yield %next, %q, %p : f64, tensor<i32>, tensor<i32>
  }
  return %y#0 : f64
}
func.func private @first(%x: f64, %counts: tensor<*xi32>) -> f64 {
  return %x : f64
}
func.func private @keep(%x: f64, %counts: tensor<*xi32>) -> (f64, tensor<*xi32>) {
  return %x, %counts : f64, tensor<*xi32>
}
func.func private @give(%counts: tensor<*xi32>, %dy: f64) -> f64 {
  return %dy : f64
}
func.func @unranked_on_a_tape(%x: f64, %a: tensor<i32>, %n: index) -> f64 {
  %y, %dx = ad.vjp @carries_unranked(%x, %a, %a, %n, %x) wrt [0] : (f64, tensor<i32>, tensor<i32>, index, f64) -> (f64, f64)
  return %dx : f64
}

// -----

func.func private @recurs(%x: f64, %counts: tensor<*xi32>, %again: i1) -> f64 {
  %y = scf.if %again -> f64 {
    %inner = func.call @recurs(%x, %counts, %again) : (f64, tensor<*xi32>, i1) -> f64
    scf.yield %inner : f64
  } else {
    scf.yield %x : f64
  }
  %kept = func.call @other(%counts) : (tensor<*xi32>) -> tensor<*xi32>
  // expected-error @below {{across a recursive call}}
  %next = ad.custom_vjp @first(%y, %kept) wrt [0] forward @keep backward @give : (f64, tensor<*xi32>) -> f64
  return %next : f64
}
func.func private @other(tensor<*xi32>) -> tensor<*xi32>
func.func private @first(%x: f64, %counts: tensor<*xi32>) -> f64 {
  return %x : f64
}
func.func private @keep(%x: f64, %counts: tensor<*xi32>) -> (f64, tensor<*xi32>) {
  return %x, %counts : f64, tensor<*xi32>
}
func.func private @give(%counts: tensor<*xi32>, %dy: f64) -> f64 {
  return %dy : f64
}
func.func @unranked_across_a_recursion(%x: f64, %a: tensor<*xi32>, %again: i1) -> f64 {
  %y, %dx = ad.vjp @recurs(%x, %a, %again, %x) wrt [0] : (f64, tensor<*xi32>, i1, f64) -> (f64, f64)
  return %dx : f64
}
