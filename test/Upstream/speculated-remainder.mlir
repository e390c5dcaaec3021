// Speculation.cpp: a remainder leaves a loop that may not run, though its divisor may be 0.
// RUN: mlir-opt %s --loop-invariant-code-motion | FileCheck %s --check-prefix=STOCK

// STOCK-DAG: arith.remsi
// STOCK-DAG: arith.remui
// STOCK-DAG: arith.floordivsi
//     STOCK: scf.for
func.func private @use(index, index, index)
func.func @f(%a: index, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %n step %c1 {
    %signed = arith.remsi %a, %n : index
    %unsigned = arith.remui %a, %n : index
    %floor = arith.floordivsi %a, %n : index
    func.call @use(%signed, %unsigned, %floor) : (index, index, index) -> ()
  }
  return
}
