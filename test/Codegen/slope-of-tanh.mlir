// The slope of `tanh` needs an exponential that `tanh` itself has computed. Each one builds its
// power of 2 with a shift, so one shift is left once LLVM has merged equal work.
// RUN: ad-opt %s --ad-derive="func=f mode=vjp" --ad-pipeline="%target" \
// RUN:   | mlir-translate --mlir-to-llvmir | opt -S -passes=early-cse | FileCheck %s

//     CHECK: shl <{{[0-9]+}} x i32>
// CHECK-NOT: shl <{{[0-9]+}} x i32>
func.func private @f(%x: tensor<512xf32>) -> tensor<512xf32> {
  %y = math.tanh %x : tensor<512xf32>
  return %y : tensor<512xf32>
}
