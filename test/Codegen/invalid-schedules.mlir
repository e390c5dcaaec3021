// A schedule that does not fit its nest is refused.
// RUN: ad-opt %s --split-input-file --ad-emit-kernels --verify-diagnostics

module attributes {ad_kernel.after = "ad-bufferize"} {
func.func @none(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{has no schedule; run --ad-schedule-kernels first}}
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}
}

// -----

module attributes {ad_kernel.after = "ad-bufferize"} {
func.func @order(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs an order of the loops [0]}}
    ad_kernel.nest[%c8] attributes {cycles = 1.0, loops = #ad_kernel.loops<order = []>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}
}

// -----

module attributes {ad_kernel.after = "ad-bufferize"} {
func.func @product(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{is not a matrix product with that row and column}}
    ad_kernel.nest[%c8] attributes {cycles = 1.0, product = #ad_kernel.product<column = 0, rows = 1, vectors = 1>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}
}

// -----

module attributes {ad_kernel.after = "ad-bufferize"} {
func.func @transposition(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{is not a transposition of that row and column}}
    ad_kernel.nest[%c8] attributes {cycles = 1.0, loops = #ad_kernel.loops<order = [0]>,
        transposition = #ad_kernel.transposition<row = 0, column = 0, side = 4>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}
}

// -----

module attributes {ad_kernel.after = "ad-bufferize"} {
func.func @collision(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{since its lanes might write one element}}
    ad_kernel.nest[%c8] attributes {cycles = 1.0, loops = #ad_kernel.loops<order = [0], vector = 0, lanes = 8>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      %square = arith.muli %i, %i : index
      ad_kernel.write addf %v, %out[%square] {checked} : memref<8xf32>
    }
  }
  return
}
}
