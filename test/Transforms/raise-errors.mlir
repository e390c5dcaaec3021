// RUN: ad-opt %s --split-input-file --ad-raise --verify-diagnostics -o /dev/null

func.func @chooses(%c: i1, %a: memref<f64>, %b: memref<f64>, %x: f64) {
  // expected-error @below {{the memref that 'arith.select' gives may alias another}}
  // expected-note @below {{copy between them with 'memref.copy'}}
  %either = arith.select %c, %a, %b : memref<f64>
  memref.store %x, %either[] : memref<f64>
  return
}

// -----

func.func @swaps(%a: memref<f64>, %b: memref<f64>) {
  // expected-error @below {{the memref that 'scf.for' gives may alias another}}
  // expected-note @below {{copy between them}}
  %last:2 = affine.for %i = 0 to 9 iter_args(%from = %a, %to = %b) -> (memref<f64>, memref<f64>) {
    %x = affine.load %from[] : memref<f64>
    %y = math.sin %x : f64
    affine.store %y, %to[] : memref<f64>
    affine.yield %to, %from : memref<f64>, memref<f64>
  }
  return
}

// -----

// expected-note @below {{pass it what it needs as tensors or scalars instead}}
func.func private @external(memref<f64>)

func.func @calls(%a: memref<f64>) {
  // expected-error @below {{'@external' takes or gives a memref, and cannot be inlined since it has no body}}
  call @external(%a) : (memref<f64>) -> ()
  return
}

// -----

// expected-note @below {{pass it what it needs}}
func.func @recurses(%a: memref<f64>) {
  // expected-error @below {{since it is recursive}}
  call @recurses(%a) : (memref<f64>) -> ()
  return
}

// -----

// expected-error @below {{this memref has no rank}}
// expected-note @below {{give it a ranked type}}
func.func @unranked(%a: memref<*xf64>) {
  return
}

// -----

// expected-error @below {{the elements of this memref are not numbers}}
// expected-note @below {{use a memref of higher rank}}
func.func @nested(%a: memref<2xmemref<2xf64>>) {
  return
}

// -----

func.func @escapes(%a: memref<f64>) -> index {
  // expected-error @below {{what 'memref.extract_aligned_pointer_as_index' does with its memref is not known}}
  // expected-note @below {{lower it to loads and stores first}}
  %address = memref.extract_aligned_pointer_as_index %a : memref<f64> -> index
  return %address : index
}
