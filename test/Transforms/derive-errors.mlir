// RUN: not ad-opt %s --ad-derive="func=h" 2>&1 | FileCheck %s --check-prefix=UNKNOWN
// RUN: not ad-opt %s --ad-derive="func=f mode=reverse" 2>&1 | FileCheck %s --check-prefix=MODE
// RUN: not ad-opt %s --ad-derive="func=f wrt=2" 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: not ad-opt %s --ad-derive="func=f wrt=0,0" 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: not ad-opt %s --ad-derive="func=f wrt=1" 2>&1 | FileCheck %s --check-prefix=INTEGER
// RUN: not ad-opt %s --ad-derive="func=f mode=grad" 2>&1 | FileCheck %s --check-prefix=SCALAR
// RUN: not ad-opt %s --ad-derive="func=f" --ad-derive="func=f" 2>&1 | FileCheck %s --check-prefix=TAKEN
// RUN: not ad-opt %s --ad-derive="func=buffer" 2>&1 | FileCheck %s --check-prefix=BUFFER
// RUN: not ad-opt %s --ad-derive="func=writes wrt=0" 2>&1 | FileCheck %s --check-prefix=WRITES
// RUN: not ad-opt %s --ad-derive="func=whole" 2>&1 | FileCheck %s --check-prefix=NO-FLOAT

// UNKNOWN: error: the module has no function '@h'; it has '@f', '@buffer', '@whole'
// MODE: error: unknown mode 'reverse'; the modes are jvp, vjp, grad
// TWICE: error: 'wrt' names argument 0 of '@f' twice
// INTEGER: error: 'wrt' names argument 1 of '@f', whose type 'i32' has no derivative
// SCALAR: error: a gradient needs one float result that is a real scalar
// TAKEN: error: cannot add '@f_vjp'
// RANGE: derive-errors.mlir:[[@LINE+1]]:1: error: 'wrt' names argument 2, but '@f' has 2 argument(s)
func.func @f(%x: tensor<2xf64>, %n: i32) -> tensor<2xf64> {
  return %x : tensor<2xf64>
}

// BUFFER: error: {{.*}} with --ad-raise
func.func @buffer(%x: f64, %m: memref<f64>) -> f64 {
  return %x : f64
}

// NO-FLOAT: error: '@whole' has no float argument
func.func @whole(%n: i32) -> i32 {
  return %n : i32
}

// WRITES: error: '@writes' has no float result, and what it writes to memory has no derivative
func.func @writes(%x: f64, %out: memref<f64>) {
  memref.store %x, %out[] : memref<f64>
  return
}
