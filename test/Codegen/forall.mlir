// Which parallel loops run in lanes, and how they reach memory.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=kernels" | FileCheck %s
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=vectorized" | FileCheck %s --check-prefix=CODE
// RUN: ad-opt %s --ad-lower-to-llvm="%target optimize=false until=kernels" | FileCheck %s --check-prefix=PLAIN
// RUN: ad-opt %s --ad-lower-to-llvm="triple=aarch64-linux-gnu cpu=neoverse-n1" -o /dev/null

// CODE-NOT: gather
// CODE-NOT: scatter
// PLAIN-NOT: forall

// Indices that are provably in range have no check, and rows move whole.
// CHECK-LABEL: @rows
//       CHECK: ad_kernel.forall {{.*}} lanes = 8
//   CHECK-NOT: ad_kernel.check
//       CHECK: ad_kernel.load_row
//   CHECK-NOT: ad_kernel.check
//       CHECK: ad_kernel.store_row
func.func @rows(%x: tensor<?x5x2xf64>) -> tensor<?x5x2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?x5x2xf64>
  %empty = tensor.empty(%n) : tensor<?x5x2xf64>
  %y = scf.forall (%i, %j) in (%n, 5) shared_outs(%out = %empty) -> tensor<?x5x2xf64> {
    %a = tensor.extract %x[%i, %j, %c0] : tensor<?x5x2xf64>
    %b = tensor.extract %x[%i, %j, %c1] : tensor<?x5x2xf64>
    %row = tensor.from_elements %b, %a : tensor<2xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %row into %out[%i, %j, 0] [1, 1, 2] [1, 1, 1]
          : tensor<2xf64> into tensor<?x5x2xf64>
    }
  }
  return %y : tensor<?x5x2xf64>
}

// A small loop gets four registers. Its lanes end together, and so read one row of the tape.
// CHECK-LABEL: @sweep
//       CHECK: ad_kernel.forall {{.*}} lanes = 32
//       CHECK: ad_kernel.stack
//   CHECK-NOT: ad_kernel.stack
//       CHECK: ad_kernel.greatest
func.func @sweep(%lengths: tensor<1000xindex>, %x: f64) -> tensor<1000xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %empty = tensor.empty() : tensor<1000xf64>
  %y = scf.forall (%i) in (1000) shared_outs(%out = %empty) -> tensor<1000xf64> {
    %n = tensor.extract %lengths[%i] : tensor<1000xindex>
    %room = tensor.empty(%n) : tensor<?xf64>
    %tape, %end = scf.for %k = %c0 to %n step %c1 iter_args(%rows = %room, %a = %x)
        -> (tensor<?xf64>, f64) {
      %more = tensor.insert %a into %rows[%k] : tensor<?xf64>
      %next = arith.mulf %a, %a : f64
      scf.yield %more, %next : tensor<?xf64>, f64
    }
    %last = arith.subi %n, %c1 : index
    %slope = scf.for %k = %c0 to %n step %c1 iter_args(%s = %end) -> f64 {
      %step = arith.subi %last, %k : index
      %a = tensor.extract %tape[%step] : tensor<?xf64>
      %next = arith.mulf %s, %a : f64
      scf.yield %next : f64
    }
    %part = tensor.from_elements %slope : tensor<f64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<f64> into tensor<1000xf64>
    }
  }
  return %y : tensor<1000xf64>
}

// CHECK-LABEL: @large_body
//   CHECK-NOT: ad_kernel.forall
//       CHECK: scf.for
//       CHECK: ad_kernel.launch
func.func @large_body(%x: tensor<32x9000xf64>) -> tensor<32x9000xf64> {
  %y = scf.forall (%i) in (32) shared_outs(%out = %x) -> tensor<32x9000xf64> {
    %row = tensor.extract_slice %x[%i, 0] [1, 9000] [1, 1] : tensor<32x9000xf64> to tensor<9000xf64>
    %part = arith.negf %row : tensor<9000xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i, 0] [1, 9000] [1, 1]
          : tensor<9000xf64> into tensor<32x9000xf64>
    }
  }
  return %y : tensor<32x9000xf64>
}

// CHECK-LABEL: @one_iteration
//   CHECK-NOT: forall
func.func @one_iteration(%x: tensor<1xf64>) -> tensor<1xf64> {
  %y = scf.forall (%i) in (1) shared_outs(%out = %x) -> tensor<1xf64> {
    %row = tensor.extract_slice %x[%i] [1] [1] : tensor<1xf64> to tensor<1xf64>
    %part = arith.negf %row : tensor<1xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xf64> into tensor<1xf64>
    }
  }
  return %y : tensor<1xf64>
}
