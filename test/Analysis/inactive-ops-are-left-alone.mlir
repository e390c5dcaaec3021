// RUN: ad-opt %s --allow-unregistered-dialect --ad-derive="func=f mode=grad wrt=0" --ad-differentiate \
// RUN:   | FileCheck %s

// CHECK-LABEL: func.func @f_grad
//       CHECK:   "other.coefficient"
//       CHECK:   memref.store
//       CHECK:   "other.report"
func.func @f(%x: f64, %c: f64, %log: memref<f64>) -> f64 {
  %k = "other.coefficient"(%c) : (f64) -> f64
  %y = arith.mulf %x, %k : f64
  memref.store %y, %log[] : memref<f64>
  %unused = "other.report"(%y) : (f64) -> f64
  return %y : f64
}
