// RUN: ad-opt %s --split-input-file --verify-diagnostics

func.func @block_arguments(%x: memref<8xf32>, %y: memref<8xf32>) {
  // expected-error @below {{needs a block argument for each operand}}
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>, %extra: f32):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @stray_op(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{cannot stand between the nests}}
    %stray = memref.alloc() : memref<8xf32>
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @empty_tile(%x: memref<8xf32>, %y: memref<8xf32>) {
  // expected-error @below {{needs a 'tile' and a 'granule' that are positive}}
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) attributes {tile = 0} {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @two_divisions(%x: memref<8xf32>, %y: memref<8xf32>) {
  // expected-error @below {{cannot have both a 'tile' and 'owned_rows'}}
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) attributes {tile = 4, owned_rows} {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @not_swept(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) attributes {tile = 4} {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{must name a swept loop}}
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @no_such_loop(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) attributes {tile = 4} {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{has no loop 1}}
    ad_kernel.nest[%c8] swept 1 {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @buffer_sizes(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs a size for each dynamic dimension}}
    %local = ad_kernel.buffer : memref<?xf32>
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @buffer_source(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs a source that is an argument}}
    %local = ad_kernel.buffer(%in : memref<8xf32>) : memref<4xf32>
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @counters(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs an index argument for each loop}}
    ad_kernel.nest[%c8] {
    ^bb0(%i: index, %j: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @plain_load(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      // expected-error @below {{is not scalar arithmetic, a read or a write}}
      %v = memref.load %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @no_write(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{writes nothing}}
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @indices(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      // expected-error @below {{needs an index for each dimension}}
      %v = ad_kernel.read %in[%i, %i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @two_bounds(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      // expected-error @below {{cannot be both 'checked' and 'padded'}}
      %v = ad_kernel.read %in[%i] {checked, padded} : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @init(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      // expected-error @below {{needs an 'init' of the type of its value}}
      ad_kernel.write assign %v, %out[%i] {init = 0.0 : f64} : memref<8xf32>
    }
  }
  return
}

// -----

func.func @vector_loop(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{has a vector loop that is not in its order}}
    ad_kernel.nest[%c8] attributes {loops = #ad_kernel.loops<order = [], vector = 0>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @lanes(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs a power of 2 up to 64 as the lanes}}
    ad_kernel.nest[%c8] attributes {loops = #ad_kernel.loops<order = [0], vector = 0, lanes = 6>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @registers(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs from 1 to 32 registers}}
    ad_kernel.nest[%c8] attributes {product = #ad_kernel.product<column = 0, rows = 8, vectors = 8>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @side(%x: memref<8xf32>, %y: memref<8xf32>) {
  ad_kernel.launch ins(%x : memref<8xf32>) outs(%y : memref<8xf32>) {
  ^bb0(%in: memref<8xf32>, %out: memref<8xf32>):
    %c8 = arith.constant 8 : index
    // expected-error @below {{needs a power of 2 up to 32 as a side}}
    ad_kernel.nest[%c8] attributes {transposition = #ad_kernel.transposition<row = 0, column = 0, side = 3>} {
    ^bb0(%i: index):
      %v = ad_kernel.read %in[%i] : memref<8xf32>
      ad_kernel.write assign %v, %out[%i] : memref<8xf32>
    }
  }
  return
}

// -----

func.func @no_nest() {
  // expected-error @below {{needs one nest, or several and a 'tile'}}
  ad_kernel.launch {
  ^bb0:
  }
  return
}

// -----

func.func @details(%holds: i1, %n: i64) {
  // expected-error @below {{can report at most two numbers}}
  ad_kernel.check %holds, 1, "three" (%n, %n, %n)
  return
}

// -----

func.func @unknown_size(%x: memref<?xf32>, %y: memref<?xf32>) {
  ad_kernel.launch ins(%x : memref<?xf32>) outs(%y : memref<?xf32>) {
  ^bb0(%in: memref<?xf32>, %out: memref<?xf32>):
    %c8 = arith.constant 8 : index
    ad_kernel.nest[%c8] {
    ^bb0(%i: index):
      // expected-error @below {{needs an 'ad_kernel.buffer' to give the dynamic sizes}}
      %v = ad_kernel.read %in[%i] : memref<?xf32>
      ad_kernel.write assign %v, %out[%i] : memref<?xf32>
    }
  }
  return
}

// -----

func.func @forall_without_a_number(%n: index) {
  // expected-error @below {{needs a count, a block argument for each operand, and one for the number}}
  ad_kernel.forall ins(%n : index) {
  ^bb0(%count: index):
  }
  return
}

// -----

func.func @forall_with_odd_lanes(%n: index) {
  // expected-error @below {{needs a power of 2 from 2 to 64 as its lanes}}
  ad_kernel.forall ins(%n : index) attributes {lanes = 3} {
  ^bb0(%count: index, %i: index):
  }
  return
}

// -----

func.func @forall_with_a_tensor(%n: index) {
  ad_kernel.forall ins(%n : index) {
  ^bb0(%count: index, %i: index):
    // expected-error @below {{cannot run in lanes}}
    %t = tensor.empty() : tensor<2xf32>
  }
  return
}
