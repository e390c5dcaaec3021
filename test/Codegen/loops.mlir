// What leaves a loop, and what a step of one does not copy or store.
// RUN: ad-opt %s --ad-differentiate --ad-lower-to-llvm="%target until=buffers" | FileCheck %s

// The logarithms are taken once, although their only reader is in the loop. The carry is updated
// in place.
// CHECK-LABEL: @invariant_part
//       CHECK:   math.log
//       CHECK:   scf.for
//   CHECK-NOT:     {{math.log|memref.alloc}}
//       CHECK:   return
func.func @invariant_part(%x: tensor<500xf64>, %n: index) -> tensor<500xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%s = %x) -> tensor<500xf64> {
    %logs = math.log %x : tensor<500xf64>
    %next = arith.mulf %s, %logs : tensor<500xf64>
    scf.yield %next : tensor<500xf64>
  }
  return %y : tensor<500xf64>
}

// The two regions have the tensor at different positions.
// CHECK-LABEL: @shifted_carry
//       CHECK:   scf.while
//   CHECK-NOT:     memref.copy
//       CHECK:     scf.yield
func.func @shifted_carry(%x: tensor<500xf64>, %n: i64) -> tensor<500xf64> {
  %one = arith.constant 1 : i64
  %y:2 = scf.while (%i = %one, %s = %x) : (i64, tensor<500xf64>) -> (tensor<500xf64>, i64) {
    %more = arith.cmpi slt, %i, %n : i64
    scf.condition(%more) %s, %i : tensor<500xf64>, i64
  } do {
  ^bb0(%s: tensor<500xf64>, %i: i64):
    %next = math.sin %s : tensor<500xf64>
    %after = arith.addi %i, %one : i64
    scf.yield %after, %next : i64, tensor<500xf64>
  }
  return %y#0 : tensor<500xf64>
}

// The condition chooses a row, and not the table.
// CHECK-LABEL: @selected_update
//       CHECK:   scf.for
//   CHECK-NOT:     memref.{{copy|alloc}}{{.*}}900x200
//       CHECK:   return
func.func @selected_update(%table: tensor<900x200xf64>, %row: tensor<200xf64>, %stop: index)
    -> tensor<900x200xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = arith.constant 900 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %table) -> tensor<900x200xf64> {
    %written = tensor.insert_slice %row into %t[%i, 0] [1, 200] [1, 1]
        : tensor<200xf64> into tensor<900x200xf64>
    %keeps = arith.cmpi slt, %i, %stop : index
    %next = arith.select %keeps, %written, %t : tensor<900x200xf64>
    scf.yield %next : tensor<900x200xf64>
  }
  return %y : tensor<900x200xf64>
}

// The second shift computes the first again, so nothing lies between them in memory.
// CHECK-LABEL: @chained_shifts
//       CHECK:   ad_kernel.nest
//   CHECK-NOT:   ad_kernel.nest
!t = tensor<200000xf64>
func.func @chained_shifts(%x: !t) -> !t {
  %zero = arith.constant 0.0 : f64
  %head = tensor.extract_slice %x[0] [199999] [1] : !t to tensor<199999xf64>
  %shifted = tensor.pad %head low[1] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f64
  } : tensor<199999xf64> to !t
  %first = arith.mulf %x, %shifted : !t
  %tail = tensor.extract_slice %first[1] [199999] [1] : !t to tensor<199999xf64>
  %back = tensor.pad %tail low[0] high[1] {
  ^bb0(%i: index):
    tensor.yield %zero : f64
  } : tensor<199999xf64> to !t
  %second = arith.addf %first, %back : !t
  return %second : !t
}
