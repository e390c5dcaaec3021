// After stock bufferization, no step of a loop copies its tape. That would make a gradient quadratic.
// RUN: ad-opt %s --ad-derive="func=f mode=grad" --ad-differentiate --canonicalize \
// RUN:   --one-shot-bufferize="bufferize-function-boundaries allow-return-allocs-from-loops" \
// RUN:   | FileCheck %s

// The outer loop doubles the tape, and the inner one takes the steps.
// CHECK-LABEL: func.func @f_grad
//       CHECK:   scf.while
//       CHECK:     scf.while
//   CHECK-NOT:       memref.copy
//       CHECK:       scf.yield
func.func @f(%x: f64, %limit: f64) -> f64 {
  %y = scf.while (%s = %x) : (f64) -> f64 {
    %more = arith.cmpf ogt, %s, %limit : f64
    scf.condition(%more) %s : f64
  } do {
  ^bb0(%s: f64):
    %next = math.sin %s : f64
    scf.yield %next : f64
  }
  return %y : f64
}
