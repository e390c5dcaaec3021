// RUN: ad-opt %s --ad-lower-to-llvm="%target" | FileCheck %s

// The value that the branch only passes on does not wait for the comparison.
// CHECK-LABEL: @keeps_the_best
//       CHECK:   llvm.fcmp "olt"
//   CHECK-NOT:   llvm.select {{.*}} f64
//       CHECK:   llvm.return
func.func @keeps_the_best(%x: f64, %n: index) -> (f64, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %last:2 = scf.for %i = %c0 to %n step %c1 iter_args(%best = %x, %rate = %x) -> (f64, f64) {
    %candidate = arith.mulf %best, %rate : f64
    %improves = arith.cmpf olt, %candidate, %best : f64
    %next:2 = scf.if %improves -> (f64, f64) {
      %root = math.sqrt %rate : f64
      scf.yield %candidate, %root : f64, f64
    } else {
      %square = arith.mulf %rate, %rate : f64
      scf.yield %best, %square : f64, f64
    }
    scf.yield %next#0, %next#1 : f64, f64
  }
  return %last#0, %last#1 : f64, f64
}
