// The adjoint of one op of each family of rules. `test_cases.py` checks the values of them all.
// RUN: ad-opt %s --split-input-file --ad-derive="func=f mode=vjp" \
// RUN:   --ad-differentiate=lower-linear-ops=false --symbol-privatize=exclude=f_vjp --symbol-dce \
// RUN:   | FileCheck %s

// arith: each factor scales the cotangent of the other.
// CHECK-LABEL: func.func @f_vjp(%arg0: f64
// CHECK-DAG:   ad.scale %arg2, %arg0
// CHECK-DAG:   ad.scale %arg2, %arg1
func.func @f(%a: f64, %b: f64) -> f64 {
  %y = arith.mulf %a, %b : f64
  return %y : f64
}

// -----

// math: a pole is a division, so that the strong zero can see it.
// CHECK-LABEL: func.func @f_vjp(%arg0: f32
//       CHECK:   ad.scale divide %arg1, %arg0
func.func @f(%x: f32) -> f32 {
  %y = math.log %x : f32
  return %y : f32
}

// -----

// 16-bit floats: a formula is evaluated in f32.
// CHECK-LABEL: func.func @f_vjp(%arg0: f16
//       CHECK:   math.cos {{.*}} : f32
//       CHECK:   arith.truncf
func.func @f(%x: f16) -> f16 {
  %y = math.sin %x : f16
  return %y : f16
}

// -----

// complex: a product is four real ones, each with the strong zero.
// CHECK-LABEL: func.func @f_vjp(%arg0: complex<f64>
// CHECK-COUNT-4: ad.scale
func.func @f(%z: complex<f64>) -> complex<f64> {
  %y = complex.exp %z : complex<f64>
  return %y : complex<f64>
}

// -----

// tensor: a slice goes back to its place among zeros.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<8xf32>
//       CHECK:   linalg.fill
//       CHECK:   tensor.insert_slice %arg1 into {{.*}}[2] [3] [1]
func.func @f(%x: tensor<8xf32>) -> tensor<3xf32> {
  %y = tensor.extract_slice %x[2] [3] [1] : tensor<8xf32> to tensor<3xf32>
  return %y : tensor<3xf32>
}

// -----

// Reshapes are each other's adjoints.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<2x4xf32>
//       CHECK:   tensor.expand_shape %arg1
func.func @f(%x: tensor<2x4xf32>) -> tensor<8xf32> {
  %y = tensor.collapse_shape %x [[0, 1]] : tensor<2x4xf32> into tensor<8xf32>
  return %y : tensor<8xf32>
}

// -----

// linalg: a broadcast and a sum are each other's adjoints.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<4xf32>
//       CHECK:   iterator_types = ["reduction", "parallel"]
//       CHECK:   arith.addf
func.func @f(%x: tensor<4xf32>) -> tensor<3x4xf32> {
  %empty = tensor.empty() : tensor<3x4xf32>
  %y = linalg.broadcast ins(%x : tensor<4xf32>) outs(%empty : tensor<3x4xf32>) dimensions = [0]
  return %y : tensor<3x4xf32>
}

// -----

// A gather's adjoint is a scatter.
// CHECK-LABEL: func.func @f_vjp(%arg0: tensor<9xf32>
//       CHECK:   ad.scatter_add
func.func @f(%x: tensor<9xf32>, %at: tensor<2x1xindex>) -> tensor<2xf32> {
  %y = tensor.gather %x[%at] gather_dims([0]) : (tensor<9xf32>, tensor<2x1xindex>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

// -----

// vector: an op across lanes is differentiated as the same op on a tensor.
// CHECK-LABEL: func.func @f_vjp(%arg0: vector<4xf32>
//       CHECK:   linalg.generic
//       CHECK:   vector.insert
func.func @f(%x: vector<4xf32>) -> f32 {
  %y = vector.reduction <add>, %x : vector<4xf32> into f32
  return %y : f32
}

// -----

// Branches: the sweep takes the side that the primal took.
// CHECK-LABEL: func.func @f_vjp(%arg0: i1
//       CHECK:   scf.if %arg0
//       CHECK:   math.sin
//       CHECK:   scf.if %arg0
//       CHECK:   ad.scale
func.func @f(%c: i1, %x: f64) -> f64 {
  %y = scf.if %c -> f64 {
    %s = math.sin %x : f64
    scf.yield %s : f64
  } else {
    scf.yield %x : f64
  }
  return %y : f64
}

// -----

// Loops: the primal writes a row of the tape in each step, and the sweep reads it.
// CHECK-LABEL: func.func @f_vjp(%arg0: index
//       CHECK:   scf.for
//       CHECK:   tensor.insert
//       CHECK:   scf.for
//       CHECK:   tensor.extract
//       CHECK:   ad.scale
func.func @f(%n: index, %x: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%state = %x) -> f64 {
    %next = math.sin %state : f64
    scf.yield %next : f64
  }
  return %y : f64
}

// -----

// The dialect: `ad.stop_gradient` leaves a zero, and no slope.
// CHECK-LABEL: func.func @f_vjp(%arg0: bf16
//   CHECK-NOT:   math.cos
//       CHECK:   %[[ZERO:.+]] = arith.constant 0.0
//       CHECK:   return {{.*}}, %[[ZERO]]
func.func @f(%x: bf16) -> bf16 {
  %s = math.sin %x : bf16
  %y = ad.stop_gradient %s : bf16
  return %y : bf16
}
