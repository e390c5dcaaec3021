// DEFINE: %{fails} = not ad-opt %s --allow-unregistered-dialect
// RUN: %{fails} --ad-derive="func=f wrt=1..0" 2>&1 | FileCheck %s --check-prefix=SYNTAX
// RUN: %{fails} --ad-derive="func=f wrt=0..99999999999" 2>&1 | FileCheck %s --check-prefix=RANGE
// RUN: %{fails} --ad-derive="func=f wrt=@v*" 2>&1 | FileCheck %s --check-prefix=NONE
// RUN: %{fails} --ad-derive="func=f wrt=@f" 2>&1 | FileCheck %s --check-prefix=KIND
// RUN: %{fails} --ad-derive="func=f wrt=@seed" 2>&1 | FileCheck %s --check-prefix=INTEGER
// RUN: %{fails} --ad-derive="func=f wrt=@w,@w" 2>&1 | FileCheck %s --check-prefix=TWICE
// RUN: %{fails} --ad-derive="func=f wrt=@w mode=linearize" 2>&1 | FileCheck %s --check-prefix=TAPE
// RUN: %{fails} --ad-derive="func=ruled wrt=@w" 2>&1 | FileCheck %s --check-prefix=RULE
// RUN: %{fails} --ad-derive="func=f result=3" 2>&1 | FileCheck %s --check-prefix=RESULT
// RUN: %{fails} --ad-derive="func=f result=2" 2>&1 | FileCheck %s --check-prefix=COUNT
// RUN: %{fails} --ad-derive="func=f result=0 mode=pullback" 2>&1 | FileCheck %s --check-prefix=MODE
// RUN: %{fails} --ad-derive="func=f mode=grad" 2>&1 | FileCheck %s --check-prefix=SEVERAL
// RUN: %{fails} --ad-derive="func=foreign wrt=1" 2>&1 | FileCheck %s --check-prefix=TYPE
// RUN: %{fails} --ad-derive=func=tosa --ad-differentiate 2>&1 | FileCheck %s --check-prefix=TOSA
// RUN: %{fails} --ad-derive=func=scan --ad-differentiate 2>&1 | FileCheck %s --check-prefix=SCAN
// RUN: %{fails} --ad-lift-constants=func=f 2>&1 | FileCheck %s --check-prefix=CONSTANTS
// RUN: %{fails} --ad-derive=func=f --ad-lift-globals=func=f 2>&1 | FileCheck %s --check-prefix=LATE
// RUN: ad-opt %s --allow-unregistered-dialect --ad-derive=func=foreign 2>&1 \
// RUN:   | FileCheck %s --check-prefix=SKIPPED

// SYNTAX: error: 'wrt' holds '1..0', which is no position, ascending range or global
// RANGE: error: 'wrt' names argument 99999999999, but '@f' has 1 argument(s)
// NONE: error: 'wrt' names '@v*', but '@f' uses no such global of floats
// KIND: error: 'wrt' names '@f', which is no 'ml_program.global'
// INTEGER: error: 'wrt' names '@seed', whose type 'i64' has no derivative
// TWICE: error: 'wrt' names '@w' twice
// TAPE: error: a global in 'wrt' needs the mode jvp, vjp, grad or value_and_grad
// RULE: error: '@scale' uses a global, and cannot be inlined since it is named by a request or a rule
// RESULT: error: 'result' is 3, but '@f' has 3 result(s)
// COUNT: error: result 2 of '@f' has the type 'i64', which has no derivative
// MODE: error: 'result' is for the modes jvp, vjp, grad and value_and_grad
// SEVERAL: error: {{.*}} pick one with result=
// TYPE: error: {{.*}} by the interface 'DifferentiableType'
// TOSA: note: lower TOSA first, with {{.*}}tosa-to-linalg
// SCAN: note: only a well-formed scan, scatter or sort of its dialect has one
// CONSTANTS: error: '@f' holds no constant tensor of floats to lift
// LATE: error: cannot change the signature of '@f'
// SKIPPED: warning: argument 1 of '@foreign' gets no derivative

ml_program.global private mutable @w(1.0 : f64) : f64
ml_program.global private mutable @seed(0 : i64) : i64

func.func @f(%x: f64) -> (f64, f64, i64) {
  %w = ml_program.global_load @w : f64
  %seed = ml_program.global_load @seed : i64
  return %x, %w, %seed : f64, f64, i64
}

func.func @scale(%x: f64) -> f64 {
  %w = ml_program.global_load @w : f64
  %y = arith.mulf %w, %x : f64
  return %y : f64
}

func.func @ruled(%x: f64) -> f64 {
  %y = ad.grad @scale(%x) wrt [0] : (f64) -> f64
  return %y : f64
}

func.func @foreign(%x: f64, %t: !other.tensor<f64>) -> f64 {
  return %x : f64
}

func.func @tosa(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = tosa.tanh %x : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}

func.func @scan(%x: tensor<2xf32>) -> tensor<2xf32> {
  %y = "tm_tensor.scan"(%x) : (tensor<2xf32>) -> tensor<2xf32>
  return %y : tensor<2xf32>
}
