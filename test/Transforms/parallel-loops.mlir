// Which loops are parallel after differentiation and batching.
// RUN: ad-opt %s --ad-differentiate=lower-linear-ops=false | FileCheck %s

!batch = tensor<100xf64>

func.func private @halve(%x: f64, %rate: f64) -> f64 {
  %one = arith.constant 1.0 : f64
  %y = scf.while (%a = %x) : (f64) -> f64 {
    %isLarge = arith.cmpf ogt, %a, %one : f64
    scf.condition(%isLarge) %a : f64
  } do {
  ^bb0(%a: f64):
    %next = arith.mulf %a, %rate : f64
    scf.yield %next : f64
  }
  return %y : f64
}

// CHECK-LABEL: func.func @divergent_loop(
//       CHECK:   scf.forall
//       CHECK:     scf.while
func.func @divergent_loop(%x: !batch, %rate: f64) -> !batch {
  %y = ad.batch @halve(%x, %rate) axes [0, -1] : (!batch, f64) -> !batch
  return %y : !batch
}

// One loop holds the primal and the sweep, and the shared cotangent is summed after it.
// CHECK-LABEL: func.func @transposed(
//   CHECK-NOT:   scf.for %
//       CHECK:   scf.forall
//       CHECK:     scf.while
//       CHECK:     scf.for %
//       CHECK:     scf.forall.in_parallel
//   CHECK-NOT:   scf.for
//       CHECK:   iterator_types = ["reduction"]
//       CHECK:   return
func.func @transposed(%x: !batch, %rate: f64, %seed: !batch) -> (!batch, f64) {
  %y, %dx, %drate = ad.vjp @divergent_loop(%x, %rate, %seed) wrt [0, 1]
      : (!batch, f64, !batch) -> (!batch, !batch, f64)
  return %dx, %drate : !batch, f64
}

func.func private @small_steps(%x: tensor<4xf64>) -> tensor<4xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %y = scf.for %i = %c0 to %c9 step %c1 iter_args(%a = %x) -> tensor<4xf64> {
    %next = math.sin %a : tensor<4xf64>
    scf.yield %next : tensor<4xf64>
  }
  return %y : tensor<4xf64>
}

// CHECK-LABEL: func.func @small_states(
//       CHECK:   scf.forall
//       CHECK:     scf.for {{.*}} -> (tensor<4xf64>)
func.func @small_states(%x: tensor<100x4xf64>) -> tensor<100x4xf64> {
  %y = ad.batch @small_steps(%x) axes [0] : (tensor<100x4xf64>) -> tensor<100x4xf64>
  return %y : tensor<100x4xf64>
}

func.func private @large_steps(%x: tensor<400xf64>) -> tensor<400xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %y = scf.for %i = %c0 to %c9 step %c1 iter_args(%a = %x) -> tensor<400xf64> {
    %next = math.sin %a : tensor<400xf64>
    scf.yield %next : tensor<400xf64>
  }
  return %y : tensor<400xf64>
}

// CHECK-LABEL: func.func @large_states(
//   CHECK-NOT:   scf.forall
//       CHECK:   scf.for {{.*}} -> (tensor<100x400xf64>)
func.func @large_states(%x: tensor<100x400xf64>) -> tensor<100x400xf64> {
  %y = ad.batch @large_steps(%x) axes [0] : (tensor<100x400xf64>) -> tensor<100x400xf64>
  return %y : tensor<100x400xf64>
}

func.func private @either(%x: f64, %isFirst: i1) -> f64 {
  %y = scf.if %isFirst -> f64 {
    %sine = math.sin %x : f64
    scf.yield %sine : f64
  } else {
    scf.yield %x : f64
  }
  return %y : f64
}

// CHECK-LABEL: func.func @cheap_branch(
//   CHECK-NOT:   scf.for
//       CHECK:   arith.select
func.func @cheap_branch(%x: !batch, %isFirst: tensor<100xi1>) -> !batch {
  %y = ad.batch @either(%x, %isFirst) axes [0, 0] : (!batch, tensor<100xi1>) -> !batch
  return %y : !batch
}
