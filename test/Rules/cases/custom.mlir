// Rules that are right, for functions that have no body or no derivative of their own.
!T = tensor<?xf64>

func.func private @j0(f64) -> f64
func.func private @j1(f64) -> f64

func.func private @j1_slope(%x: f64) -> f64 {
  %first = ad.custom_partials @j0(%x) wrt [0] rule @j0_slope : (f64) -> f64
  %second = ad.custom_partials @j1(%x) wrt [0] rule @j1_slope : (f64) -> f64
  %ratio = arith.divf %second, %x : f64
  %y = arith.subf %first, %ratio : f64
  return %y : f64
}

func.func private @j0_slope(%x: f64) -> f64 {
  %value = ad.custom_partials @j1(%x) wrt [0] rule @j1_slope : (f64) -> f64
  %y = arith.negf %value : f64
  return %y : f64
}

// AT: x(3)
func.func @partials_in_structured_op(%x: !T) -> !T {
  %y = linalg.map ins(%x : !T) outs(%x : !T) (%e: f64, %old: f64) {
    %value = ad.custom_partials @j0(%e) wrt [0] rule @j0_slope : (f64) -> f64
    linalg.yield %value : f64
  }
  return %y : !T
}

func.func private @opaque_product(%a: !T, %b: !T) -> !T {
  %product = arith.mulf %a, %b : !T
  %y = ad.stop_gradient %product : !T
  return %y : !T
}

// It asks a tangent for its size, and makes the primal and a tangent in one op.
func.func private @product_jvp(%a: !T, %b: !T, %db: !T, %da: !T) -> (!T, !T) {
  %c0 = arith.constant 0 : index
  %n = tensor.dim %da, %c0 : !T
  %init = tensor.empty(%n) : !T
  %y:2 = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> (i)>,
                       affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
      iterator_types = ["parallel"]}
      ins(%a, %b, %da : !T, !T, !T) outs(%init, %init : !T, !T) {
  ^bb0(%x: f64, %w: f64, %dx: f64, %old: f64, %other: f64):
    %value = arith.mulf %x, %w : f64
    %change = arith.mulf %dx, %w : f64
    linalg.yield %value, %change : f64, f64
  } -> (!T, !T)
  %dy = math.fma %a, %db, %y#1 : !T
  return %y#0, %dy : !T, !T
}

// AT: x(3), x(3)
func.func @jvp_rule(%a: !T, %b: !T) -> !T {
  %y = ad.custom_jvp @opaque_product(%a, %b) wrt [1, 0] rule @product_jvp : (!T, !T) -> !T
  return %y : !T
}

// AT: x(3)
func.func @jvp_rule_with_inactive_operand(%a: !T) -> !T {
  %b = math.ceil %a : !T
  %y = ad.custom_jvp @opaque_product(%a, %b) wrt [1, 0] rule @product_jvp : (!T, !T) -> !T
  %z = math.sin %y : !T
  return %z : !T
}

func.func private @product_forward(%a: !T, %b: !T) -> (!T, !T, !T) {
  %y = arith.mulf %a, %b : !T
  return %y, %a, %b : !T, !T, !T
}

func.func private @product_backward(%a: !T, %b: !T, %dy: !T) -> (!T, !T) {
  %da = arith.mulf %dy, %b : !T
  %db = arith.mulf %a, %dy : !T
  return %da, %db : !T, !T
}

// AT: x(3), x(3), 2
func.func @vjp_rule_in_loop(%a: !T, %b: !T, %n: index) -> !T {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%t = %a) -> !T {
    %next = ad.custom_vjp @opaque_product(%t, %b) wrt [0, 1] forward @product_forward
        backward @product_backward : (!T, !T) -> !T
    scf.yield %next : !T
  }
  return %y : !T
}

// Linear in its second argument, though not visibly so.
func.func private @divide(%a: f64, %b: f64) -> f64 {
  %inverse = arith.divf %a, %b : f64
  %one = arith.constant 1.0 : f64
  %y = arith.divf %one, %inverse : f64
  return %y : f64
}

func.func private @divide_transposed(%a: f64, %dy: f64) -> f64 {
  %db = arith.divf %dy, %a : f64
  return %db : f64
}

func.func @transpose_rule(%a: f64, %b: f64) -> f64 {
  %quotient = ad.custom_transpose @divide(%a, %b) wrt [1] rule @divide_transposed : (f64, f64) -> f64
  %y = math.sin %quotient : f64
  return %y : f64
}

func.func private @cube(%x: !T) -> !T {
  %square = arith.mulf %x, %x : !T
  %y = arith.mulf %square, %x : !T
  return %y : !T
}

func.func private @sweep(%tape: !ad.tape_of<@cube, [0]>, %v: !T) -> !T {
  %forward = ad.pushforward @cube(%tape, %v) wrt [0] : (!ad.tape_of<@cube, [0]>, !T) -> !T
  %y = ad.pullback @cube(%tape, %forward) wrt [0] : (!ad.tape_of<@cube, [0]>, !T) -> !T
  return %y : !T
}

// AT: x(3)
func.func @tape_across_a_call(%x: !T) -> !T {
  %value, %tape = ad.linearize @cube(%x) wrt [0] : (!T) -> (!T, !ad.tape_of<@cube, [0]>)
  %y = func.call @sweep(%tape, %value) : (!ad.tape_of<@cube, [0]>, !T) -> !T
  return %y : !T
}

func.func @linear_region(%x: f64, %v: f64) -> f64 {
  %y = ad.linear(%v) : (f64) -> f64 {
  ^bb0(%t: f64):
    %slope = math.cos %x : f64
    %scaled = ad.scale %t, %slope : f64
    ad.yield %scaled : f64
  }
  return %y : f64
}

func.func private @scale(%a: !T, %x: !T) -> !T {
  %s = math.sin %a : !T
  %y = arith.mulf %s, %x : !T
  return %y : !T
}

// AT: x(3), x(3)
func.func @transpose_of_dynamic_size(%a: !T, %x: !T) -> !T {
  %y = ad.custom_transpose @scale(%a, %x) wrt [1] rule @scale : (!T, !T) -> !T
  %z = ad.custom_transpose @scale(%y, %y) wrt [1] rule @scale : (!T, !T) -> !T
  return %z : !T
}

func.func private @exponential(%x: !T) -> !T {
  %y = math.exp %x : !T
  return %y : !T
}

func.func private @exponential_forward(%x: !T) -> (!T, !T) {
  %y = math.exp %x : !T
  return %y, %y : !T, !T
}

func.func private @exponential_backward(%y: !T, %dy: !T) -> !T {
  %dx = arith.mulf %y, %dy : !T
  return %dx : !T
}

// AT: x(3), 0.5
func.func @update_of_a_result_that_is_a_residual(%x: !T, %s: f64) -> !T {
  %c1 = arith.constant 1 : index
  %y = ad.custom_vjp @exponential(%x) wrt [0] forward @exponential_forward
      backward @exponential_backward : (!T) -> !T
  %old = tensor.extract %y[%c1] : !T
  %new = arith.mulf %old, %s : f64
  %z = tensor.insert %new into %y[%c1] : !T
  return %z : !T
}

func.func private @rounded(%x: !T) -> !T {
  %y = math.floor %x : !T
  return %y : !T
}

func.func private @rounded_jvp(%x: !T, %dx: !T) -> (!T, !T) {
  %y, %dy = ad.jvp @rounded(%x, %dx) wrt [0] : (!T, !T) -> (!T, !T)
  return %y, %dy : !T, !T
}

// AT: x(3)
func.func @zero_tangent_from_a_call(%x: !T) -> !T {
  %y = ad.custom_jvp @rounded(%x) wrt [0] rule @rounded_jvp : (!T) -> !T
  %z = tensor.concat dim(0) %x, %y : (!T, !T) -> !T
  return %z : !T
}

func.func private @first(%x: tensor<2xf64>) -> tensor<2xf64> {
  return %x : tensor<2xf64>
}

func.func private @first_forward(%x: tensor<2xf64>) -> (tensor<2xf64>, tensor<2xf64>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%t = %x) -> tensor<2xf64> {
    scf.yield %t : tensor<2xf64>
  }
  return %y, %x : tensor<2xf64>, tensor<2xf64>
}

// Writes to its residual.
func.func private @first_backward(%x: tensor<2xf64>, %dy: tensor<2xf64>) -> tensor<2xf64> {
  %dx = linalg.negf ins(%dy : tensor<2xf64>) outs(%x : tensor<2xf64>) -> tensor<2xf64>
  %same = arith.negf %dx : tensor<2xf64>
  return %same : tensor<2xf64>
}

func.func @result_and_residual_meet_in_a_loop(%x: tensor<2xf64>) -> tensor<2xf64> {
  %s = math.sin %x : tensor<2xf64>
  %y = ad.custom_vjp @first(%s) wrt [0] forward @first_forward backward @first_backward
      : (tensor<2xf64>) -> tensor<2xf64>
  return %y : tensor<2xf64>
}
