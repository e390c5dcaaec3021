// RUN: %preload mlir-opt %s --load-dialect-plugin=%plugin --load-pass-plugin=%plugin \
// RUN:   --pass-pipeline='builtin.module(ad-differentiate, canonicalize)' | FileCheck %s

func.func private @square(%x: f64) -> f64 {
  %y = arith.mulf %x, %x : f64
  return %y : f64
}

// CHECK-LABEL: func.func @slope_at_three
//  CHECK-NEXT:   %[[SIX:.+]] = arith.constant 6.0
//  CHECK-NEXT:   return %[[SIX]]
func.func @slope_at_three() -> f64 {
  %x = arith.constant 3.0 : f64
  %slope = ad.grad @square(%x) wrt [0] : (f64) -> f64
  return %slope : f64
}
