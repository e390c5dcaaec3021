// RUN: ad-opt %s --split-input-file --ad-lower-to-llvm --verify-diagnostics -o /dev/null
// RUN: echo | not ad-opt --ad-pipeline=cpu=abacus 2>&1 | FileCheck %s --check-prefix=CPU
// RUN: echo | not ad-opt --ad-pipeline=triple=wasm32 2>&1 | FileCheck %s --check-prefix=TRIPLE

// CPU: 'abacus' is not a CPU for
// TRIPLE: cannot compile for 'wasm32'

func.func @unresolved(%x: f64) -> f64 {
  // expected-error @below {{is not resolved; run --ad-differentiate first}}
  %y = ad.stop_gradient %x : f64
  return %y : f64
}

// -----

// expected-error @below {{cannot compile values of type 'tensor<*xf32>'}}
func.func @unranked(%x: tensor<*xf32>) {
  return
}

// -----

// expected-error @below {{a public function cannot take or return}}
func.func @strided(%x: memref<4xf32, strided<[2]>>) {
  return
}

// -----

func.func private @external(tensor<4xf32>) -> f32
func.func @tensor_to_external(%x: tensor<4xf32>) -> f32 {
  // expected-error @below {{a function without a body must take scalars}}
  %y = call @external(%x) : (tensor<4xf32>) -> f32
  return %y : f32
}

// -----

// expected-error @below {{the code needs the C library's 'tan'}}
func.func @tan(%x: f64) -> f64 {
  %y = math.tan %x : f64
  return %y : f64
}

// -----

func.func @running_value(%x: tensor<100xf64>, %start: tensor<f64>) -> tensor<f64> {
  // expected-remark @below {{no tuned kernel takes this op}}
  %y = linalg.reduce ins(%x : tensor<100xf64>) outs(%start : tensor<f64>) dimensions = [0]
    (%next: f64, %running: f64) {
      %z = math.fma %running, %next, %next : f64
      linalg.yield %z : f64
    }
  return %y : tensor<f64>
}

// -----

func.func @rounds_up(%x: f64) -> f32 {
  // expected-error @below {{can only round to the nearest value}}
  %y = arith.truncf %x upward : f64 to f32
  return %y : f32
}

// -----

ml_program.global private mutable @state(dense<0.0> : tensor<f32>) : tensor<f32>
func.func @keeps_state(%x: tensor<f32>) {
  // expected-error @below {{compiled code keeps no state between calls}}
  ml_program.global_store @state = %x : tensor<f32>
  return
}

// -----

ml_program.global private @weights(#ml_program.extern<tensor<f32>>) : tensor<f32>
func.func @no_initial_value() -> tensor<f32> {
  // expected-error @below {{needs a global whose initial value is a constant of its type}}
  %w = ml_program.global_load_const @weights : tensor<f32>
  return %w : tensor<f32>
}

// -----

func.func @internal(%holds: i1) {
  // expected-error @below {{is internal to the back end, and cannot be its input}}
  ad_kernel.check %holds, 1, "fails"
  return
}

// -----

module {
  // expected-error @below {{cannot compile a nested module}}
  module @inner {}
}

// -----

func.func @softmax_on_buffers(%x: memref<4xf32>) {
  // expected-error @below {{can be compiled only on tensors}}
  linalg.softmax dimension(0) ins(%x : memref<4xf32>) outs(%x : memref<4xf32>)
  return
}

// -----

func.func private @host() -> tensor<?xf32> attributes {ad.host = 0 : i64}
func.func @dynamic_from_host() -> tensor<?xf32> {
  // expected-error @below {{the results of a call to the host need static shapes}}
  %y = call @host() : () -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

func.func @indirect(%f: () -> ()) {
  // expected-error @below {{cannot compile an indirect call}}
  call_indirect %f() : () -> ()
  return
}

// -----

func.func @gather(%x: tensor<8xf32>, %at: tensor<2x1xindex>) -> tensor<2xf32> {
  // expected-error @below {{must be decomposed; run --ad-differentiate first}}
  %y = tensor.gather %x[%at] gather_dims([0]) : (tensor<8xf32>, tensor<2x1xindex>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// expected-error @below {{multiply to more than 2^}}
func.func @huge(%x: tensor<4294967296x4294967296xf32>) {
  return
}
