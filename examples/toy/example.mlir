// f(x) = 2 x⁴, so f'(3) = 216.
func.func @f(%x: f64) -> f64 {
  %square = "toy.square"(%x) : (f64) -> f64
  %fourth = "toy.square"(%square) : (f64) -> f64
  %y = "toy.double"(%fourth) : (f64) -> f64
  return %y : f64
}

func.func @main() {
  %x = arith.constant 3.0 : f64
  %slope = ad.grad @f(%x) wrt [0] : (f64) -> f64
  vector.print %slope : f64
  return
}
