// Every smooth op of `math` and `arith`, on vectors of two elements.
!V = vector<2xf64>

func.func @absf_of(%x: !V) -> !V {
  %y = math.absf %x : !V
  return %y : !V
}

func.func @acos_of(%x: !V) -> !V {
  %y = math.acos %x : !V
  return %y : !V
}

func.func @asin_of(%x: !V) -> !V {
  %y = math.asin %x : !V
  return %y : !V
}

func.func @asinh_of(%x: !V) -> !V {
  %y = math.asinh %x : !V
  return %y : !V
}

func.func @atan_of(%x: !V) -> !V {
  %y = math.atan %x : !V
  return %y : !V
}

func.func @atanh_of(%x: !V) -> !V {
  %y = math.atanh %x : !V
  return %y : !V
}

func.func @cbrt_of(%x: !V) -> !V {
  %y = math.cbrt %x : !V
  return %y : !V
}

func.func @cos_of(%x: !V) -> !V {
  %y = math.cos %x : !V
  return %y : !V
}

func.func @cosh_of(%x: !V) -> !V {
  %y = math.cosh %x : !V
  return %y : !V
}

func.func @erf_of(%x: !V) -> !V {
  %y = math.erf %x : !V
  return %y : !V
}

func.func @erfc_of(%x: !V) -> !V {
  %y = math.erfc %x : !V
  return %y : !V
}

func.func @exp_of(%x: !V) -> !V {
  %y = math.exp %x : !V
  return %y : !V
}

func.func @exp2_of(%x: !V) -> !V {
  %y = math.exp2 %x : !V
  return %y : !V
}

func.func @expm1_of(%x: !V) -> !V {
  %y = math.expm1 %x : !V
  return %y : !V
}

func.func @log_of(%x: !V) -> !V {
  %y = math.log %x : !V
  return %y : !V
}

func.func @log10_of(%x: !V) -> !V {
  %y = math.log10 %x : !V
  return %y : !V
}

func.func @log1p_of(%x: !V) -> !V {
  %y = math.log1p %x : !V
  return %y : !V
}

func.func @log2_of(%x: !V) -> !V {
  %y = math.log2 %x : !V
  return %y : !V
}

func.func @rsqrt_of(%x: !V) -> !V {
  %y = math.rsqrt %x : !V
  return %y : !V
}

func.func @sin_of(%x: !V) -> !V {
  %y = math.sin %x : !V
  return %y : !V
}

func.func @sinh_of(%x: !V) -> !V {
  %y = math.sinh %x : !V
  return %y : !V
}

func.func @sqrt_of(%x: !V) -> !V {
  %y = math.sqrt %x : !V
  return %y : !V
}

func.func @tan_of(%x: !V) -> !V {
  %y = math.tan %x : !V
  return %y : !V
}

func.func @tanh_of(%x: !V) -> !V {
  %y = math.tanh %x : !V
  return %y : !V
}

// AT: 1 + x(2)
func.func @acosh_of(%x: !V) -> !V {
  %y = math.acosh %x : !V
  return %y : !V
}

func.func @atan2_of(%a: !V, %b: !V) -> !V {
  %y = math.atan2 %a, %b : !V
  return %y : !V
}

func.func @copysign_of(%a: !V, %b: !V) -> !V {
  %y = math.copysign %a, %b : !V
  return %y : !V
}

func.func @powf_of(%a: !V, %b: !V) -> !V {
  %y = math.powf %a, %b : !V
  return %y : !V
}

func.func @divf_of(%a: !V, %b: !V) -> !V {
  %y = arith.divf %a, %b : !V
  return %y : !V
}

func.func @remf_of(%a: !V, %b: !V) -> !V {
  %y = arith.remf %a, %b : !V
  return %y : !V
}

func.func @maximumf_of(%a: !V, %b: !V) -> !V {
  %y = arith.maximumf %a, %b : !V
  return %y : !V
}

func.func @minimumf_of(%a: !V, %b: !V) -> !V {
  %y = arith.minimumf %a, %b : !V
  return %y : !V
}

func.func @maxnumf_of(%a: !V, %b: !V) -> !V {
  %y = arith.maxnumf %a, %b : !V
  return %y : !V
}

func.func @minnumf_of(%a: !V, %b: !V) -> !V {
  %y = arith.minnumf %a, %b : !V
  return %y : !V
}

func.func @scale_of(%a: !V, %b: !V) -> !V {
  %y = ad.scale %a, %b : !V
  return %y : !V
}

// AT: [0.1, 0.5, 0.9], [0.3] * 3, [0.7] * 3
func.func @clamp(%x: tensor<3xf64>, %low: tensor<3xf64>, %high: tensor<3xf64>) -> tensor<3xf64> {
  %y = math.clampf %x to [%low, %high] : tensor<3xf64>
  %z = ad.scale divide %y, %x : tensor<3xf64>
  return %z : tensor<3xf64>
}

// AT: x(), -3
func.func @integer_power(%x: f64, %n: i32) -> f64 {
  %y = math.fpowi %x, %n : f64, i32
  return %y : f64
}

// AT: x(3), x(3), 0
func.func @select_whole_tensors(%a: tensor<?xf64>, %b: tensor<?xf64>, %first: i1) -> tensor<?xf64> {
  %chosen = arith.select %first, %a, %b : tensor<?xf64>
  %y = math.sin %chosen : tensor<?xf64>
  return %y : tensor<?xf64>
}

func.func @fma_of_three_inputs(%a: f64, %b: f64, %c: f64) -> f64 {
  %y = math.fma %a, %b, %c : f64
  return %y : f64
}
