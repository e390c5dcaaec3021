// Every complex op that has a derivative.
!C = complex<f64>

func.func @conj_of(%z: !C) -> !C {
  %y = complex.conj %z : !C
  return %y : !C
}

func.func @cos_of(%z: !C) -> !C {
  %y = complex.cos %z : !C
  return %y : !C
}

func.func @exp_of(%z: !C) -> !C {
  %y = complex.exp %z : !C
  return %y : !C
}

func.func @expm1_of(%z: !C) -> !C {
  %y = complex.expm1 %z : !C
  return %y : !C
}

func.func @log_of(%z: !C) -> !C {
  %y = complex.log %z : !C
  return %y : !C
}

func.func @log1p_of(%z: !C) -> !C {
  %y = complex.log1p %z : !C
  return %y : !C
}

func.func @neg_of(%z: !C) -> !C {
  %y = complex.neg %z : !C
  return %y : !C
}

func.func @rsqrt_of(%z: !C) -> !C {
  %y = complex.rsqrt %z : !C
  return %y : !C
}

func.func @sign_of(%z: !C) -> !C {
  %y = complex.sign %z : !C
  return %y : !C
}

func.func @sin_of(%z: !C) -> !C {
  %y = complex.sin %z : !C
  return %y : !C
}

func.func @sqrt_of(%z: !C) -> !C {
  %y = complex.sqrt %z : !C
  return %y : !C
}

func.func @tan_of(%z: !C) -> !C {
  %y = complex.tan %z : !C
  return %y : !C
}

func.func @tanh_of(%z: !C) -> !C {
  %y = complex.tanh %z : !C
  return %y : !C
}

func.func @abs_of(%z: !C) -> f64 {
  %y = complex.abs %z : !C
  return %y : f64
}

func.func @angle_of(%z: !C) -> f64 {
  %y = complex.angle %z : !C
  return %y : f64
}

func.func @im_of(%z: !C) -> f64 {
  %y = complex.im %z : !C
  return %y : f64
}

func.func @re_of(%z: !C) -> f64 {
  %y = complex.re %z : !C
  return %y : f64
}

func.func @add_of(%a: !C, %b: !C) -> !C {
  %y = complex.add %a, %b : !C
  return %y : !C
}

func.func @atan2_of(%a: !C, %b: !C) -> !C {
  %y = complex.atan2 %a, %b : !C
  return %y : !C
}

func.func @div_of(%a: !C, %b: !C) -> !C {
  %y = complex.div %a, %b : !C
  return %y : !C
}

func.func @mul_of(%a: !C, %b: !C) -> !C {
  %y = complex.mul %a, %b : !C
  return %y : !C
}

func.func @pow_of(%a: !C, %b: !C) -> !C {
  %y = complex.pow %a, %b : !C
  return %y : !C
}

func.func @sub_of(%a: !C, %b: !C) -> !C {
  %y = complex.sub %a, %b : !C
  return %y : !C
}

func.func @from_parts(%a: f64, %b: f64) -> !C {
  %z = complex.create %a, %b : !C
  %y = complex.mul %z, %z : !C
  return %y : !C
}

// AT: z(), 3
func.func @integer_power(%z: !C, %n: i32) -> !C {
  %y = complex.powi %z, %n : !C, i32
  return %y : !C
}

func.func @matmul(%a: tensor<2x3x!C>, %b: tensor<3x2x!C>, %c: tensor<2x2x!C>) -> tensor<2x2x!C> {
  %y = linalg.matmul ins(%a, %b : tensor<2x3x!C>, tensor<3x2x!C>) outs(%c : tensor<2x2x!C>)
      -> tensor<2x2x!C>
  return %y : tensor<2x2x!C>
}

func.func @in_loop(%z: !C, %c: !C) -> !C {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%s = %z) -> !C {
    %square = complex.mul %s, %s : !C
    %next = complex.add %square, %c : !C
    scf.yield %next : !C
  }
  return %y : !C
}
