!T = tensor<4xf64>

func.func @forall_tiles(%x: tensor<4x3xf64>, %w: tensor<2x3xf64>) -> tensor<4x3xf64> {
  %y = scf.forall (%i) = (0) to (4) step (2) shared_outs(%out = %x) -> tensor<4x3xf64> {
    %tile = tensor.extract_slice %out[%i, 0] [2, 3] [1, 1] : tensor<4x3xf64> to tensor<2x3xf64>
    %scaled = arith.mulf %tile, %w : tensor<2x3xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %scaled into %out[%i, 0] [2, 3] [1, 1]
          : tensor<2x3xf64> into tensor<4x3xf64>
    }
  }
  return %y : tensor<4x3xf64>
}

func.func @parallel_product(%x: !T, %start: f64) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init(%start) -> f64 {
    %e = tensor.extract %x[%i] : !T
    scf.reduce(%e : f64) {
    ^bb0(%a: f64, %b: f64):
      %product = arith.mulf %a, %b : f64
      scf.reduce.return %product : f64
    }
  }
  return %y : f64
}

// AT: x(4), 5
func.func @switch_in_region_in_loop(%x: !T, %n: index) -> !T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> !T {
    %next = scf.execute_region -> !T {
      %chosen = scf.index_switch %i -> !T
      case 1 {
        %sine = math.sin %t : !T
        scf.yield %sine : !T
      }
      case 3 {
        scf.yield %t : !T
      }
      default {
        %product = arith.mulf %t, %x : !T
        scf.yield %product : !T
      }
      scf.yield %chosen : !T
    }
    scf.yield %next : !T
  }
  return %y : !T
}

// Read as signed, the upper bound is negative.
// AT: x(), 120, -120
func.func @unsigned_bounds(%x: f64, %from: i8, %to: i8) -> f64 {
  %step = arith.constant 5 : i8
  %y = scf.for unsigned %i = %from to %to step %step iter_args(%s = %x) -> f64 : i8 {
    %shift = arith.uitofp %i : i8 to f64
    %sum = arith.addf %s, %shift : f64
    %next = math.sin %sum : f64
    scf.yield %next : f64
  }
  return %y : f64
}

// Each element takes its own number of steps, and some take more than the tape first has room for.
// AT: [0.3, 1.7, 40.5, 900.1]
func.func @while_in_structured_op(%x: !T) -> !T {
  %one = arith.constant 1.0 : f64
  %rate = arith.constant 0.8 : f64
  %y = linalg.map ins(%x : !T) outs(%x : !T) (%e: f64, %old: f64) {
    %r = scf.while (%v = %e) : (f64) -> f64 {
      %large = arith.cmpf ogt, %v, %one : f64
      scf.condition(%large) %v : f64
    } do {
    ^bb0(%v: f64):
      %next = arith.mulf %v, %rate : f64
      scf.yield %next : f64
    }
    %square = arith.mulf %r, %r : f64
    linalg.yield %square : f64
  }
  return %y : !T
}

func.func private @even(%x: tensor<?xf64>, %n: index) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %done = arith.cmpi eq, %n, %c0 : index
  %y = scf.if %done -> tensor<?xf64> {
    scf.yield %x : tensor<?xf64>
  } else {
    %m = arith.subi %n, %c1 : index
    %sine = math.sin %x : tensor<?xf64>
    %longer = tensor.concat dim(0) %x, %sine : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    %rest = func.call @odd(%longer, %m) : (tensor<?xf64>, index) -> tensor<?xf64>
    scf.yield %rest : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

func.func private @odd(%x: tensor<?xf64>, %n: index) -> tensor<?xf64> {
  %inner = func.call @even(%x, %n) : (tensor<?xf64>, index) -> tensor<?xf64>
  %y = math.cos %inner : tensor<?xf64>
  return %y : tensor<?xf64>
}

// AT: x(2), 2
func.func @mutual_recursion(%x: tensor<?xf64>, %n: index) -> tensor<?xf64> {
  %y = func.call @odd(%x, %n) : (tensor<?xf64>, index) -> tensor<?xf64>
  return %y : tensor<?xf64>
}

func.func private @layer(%x: tensor<?xf64>, %w: tensor<?xf64>) -> tensor<?xf64> {
  %product = arith.mulf %x, %w : tensor<?xf64>
  %y = math.tanh %product : tensor<?xf64>
  return %y : tensor<?xf64>
}

func.func private @two_layers(%x: tensor<?xf64>, %w: tensor<?xf64>) -> tensor<?xf64> {
  %h = ad.checkpoint @layer(%x, %w) : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
  %y = func.call @layer(%h, %h) : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
  return %y : tensor<?xf64>
}

// AT: x(3), x(3), 2
func.func @nested_checkpoints(%x: tensor<?xf64>, %w: tensor<?xf64>, %n: index) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> tensor<?xf64> {
    %next = ad.checkpoint @two_layers(%t, %w) : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    scf.yield %next : tensor<?xf64>
  }
  return %y : tensor<?xf64>
}

// AT: x(3), x(), 11, 5
func.func @checkpointed_loops(%x: tensor<?xf64>, %a: f64, %n: index, %m: index)
    -> (tensor<?xf64>, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %y:2 = scf.for %i = %c1 to %n step %c2 iter_args(%t = %x, %s = %a) -> (tensor<?xf64>, f64) {
    %first = tensor.extract %t[%c0] : tensor<?xf64>
    %inner = scf.for %j = %c0 to %m step %c1 iter_args(%u = %s) -> f64 {
      %mixed = math.fma %u, %a, %first : f64
      %next = math.sin %mixed : f64
      scf.yield %next : f64
    } {ad.checkpoint = "log"}
    %put = tensor.insert %inner into %t[%c1] : tensor<?xf64>
    %sum = arith.addf %put, %x : tensor<?xf64>
    %next = math.cos %sum : tensor<?xf64>
    scf.yield %next, %inner : tensor<?xf64>, f64
  } {ad.checkpoint = "sqrt"}
  return %y#0, %y#1 : tensor<?xf64>, f64
}

// The reverse loop starts from a cotangent of static size, and then shrinks it.
// AT: x(1), 2
func.func @growing_carry_with_static_end(%x: tensor<?xf64>, %n: index) -> !T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %grown = scf.for %i = %c0 to %n step %c1 iter_args(%t = %x) -> tensor<?xf64> {
    %sine = math.sin %t : tensor<?xf64>
    %next = tensor.concat dim(0) %t, %sine : (tensor<?xf64>, tensor<?xf64>) -> tensor<?xf64>
    scf.yield %next : tensor<?xf64>
  }
  %y = tensor.cast %grown : tensor<?xf64> to !T
  return %y : !T
}

// The tapes of the inner loop differ in length, and the outer one outgrows its first tape.
// AT: x(), 20
func.func @triangle_in_while(%x: f64, %n: index) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y:2 = scf.while (%i = %c0, %s = %x) : (index, f64) -> (index, f64) {
    %more = arith.cmpi ult, %i, %n : index
    scf.condition(%more) %i, %s : index, f64
  } do {
  ^bb0(%i: index, %s: f64):
    %inner = scf.for %j = %c0 to %i step %c1 iter_args(%u = %s) -> f64 {
      %next = math.sin %u : f64
      scf.yield %next : f64
    }
    %sum = arith.addf %inner, %x : f64
    %after = arith.addi %i, %c1 : index
    scf.yield %after, %sum : index, f64
  }
  return %y#1 : f64
}

// The adjoint loop gives both carries one cotangent, and the sum after it updates one in place.
// AT: x(3), x(3), 2
func.func @carries_share_a_cotangent(%x: tensor<?xf64>, %y: tensor<?xf64>, %n: index)
    -> (tensor<?xf64>, tensor<?xf64>, f64) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %first = tensor.extract %x[%c0] : tensor<?xf64>
  %r:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %x, %b = %y)
      -> (tensor<?xf64>, tensor<?xf64>) {
    %sum = arith.addf %a, %b : tensor<?xf64>
    %sine = math.sin %sum : tensor<?xf64>
    %cosine = math.cos %sum : tensor<?xf64>
    scf.yield %sine, %cosine : tensor<?xf64>, tensor<?xf64>
  }
  return %r#0, %r#1, %first : tensor<?xf64>, tensor<?xf64>, f64
}

func.func private @twice_by_a_switch(%x: tensor<3xf64>, %which: index)
    -> (tensor<3xf64>, tensor<3xf64>) {
  %y:2 = scf.index_switch %which -> tensor<3xf64>, tensor<3xf64>
  case 1 {
    scf.yield %x, %x : tensor<3xf64>, tensor<3xf64>
  }
  default {
    scf.yield %x, %x : tensor<3xf64>, tensor<3xf64>
  }
  return %y#0, %y#1 : tensor<3xf64>, tensor<3xf64>
}

// AT: x(3), x(), 1
func.func @callee_returns_its_argument_twice(%x: tensor<3xf64>, %s: f64, %which: index)
    -> (tensor<3xf64>, tensor<3xf64>) {
  %c0 = arith.constant 0 : index
  %y:2 = ad.checkpoint @twice_by_a_switch(%x, %which)
      : (tensor<3xf64>, index) -> (tensor<3xf64>, tensor<3xf64>)
  %written = tensor.insert %s into %y#1[%c0] : tensor<3xf64>
  %cosine = math.cos %y#0 : tensor<3xf64>
  return %written, %cosine : tensor<3xf64>, tensor<3xf64>
}

func.func private @ones() -> tensor<2xf64> {
  %one = arith.constant 1.0 : f64
  %y = tensor.from_elements %one, %one : tensor<2xf64>
  return %y : tensor<2xf64>
}

func.func @update_of_a_constant_result(%x: f64) -> tensor<2xf64> {
  %c1 = arith.constant 1 : index
  %ones = func.call @ones() : () -> tensor<2xf64>
  %y = tensor.insert %x into %ones[%c1] : tensor<2xf64>
  return %y : tensor<2xf64>
}
