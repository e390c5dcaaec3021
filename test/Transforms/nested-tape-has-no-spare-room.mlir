// An outer loop saves only the rows that an inner `scf.while` wrote, and not all that it had room for.
// RUN: ad-opt %s --ad-derive="func=f mode=grad" --ad-differentiate --canonicalize --cse | FileCheck %s

// CHECK-LABEL: func.func @f_grad
//       CHECK:   scf.for
//       CHECK:     %[[INNER:.+]]:{{[0-9]+}} = scf.while
//       CHECK:     %[[USED:.+]] = tensor.extract_slice %[[INNER]]#{{[0-9]+}}[0] [%[[INNER]]#[[COUNT:[0-9]+]]] [1]
//       CHECK:     tensor.insert_slice %[[USED]] into %{{.+}}[%{{.+}}] [%[[INNER]]#[[COUNT]]] [1]
func.func @f(%x: f64, %limit: f64, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %z = scf.for %i = %c0 to %n step %c1 iter_args(%start = %x) -> f64 {
    %y = scf.while (%s = %start) : (f64) -> f64 {
      %more = arith.cmpf ogt, %s, %limit : f64
      scf.condition(%more) %s : f64
    } do {
    ^bb0(%s: f64):
      %next = math.sin %s : f64
      scf.yield %next : f64
    }
    %next = arith.addf %y, %x : f64
    scf.yield %next : f64
  }
  return %z : f64
}
