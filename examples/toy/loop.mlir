// Each number of the pair becomes x³ + x² + x after two steps of y = y x + x.
func.func @polynomial(%x: !toy.pair, %steps: index) -> f64 {
  %y = "toy.repeat"(%steps, %x) ({
  ^bb0(%step: index, %carry: !toy.pair):
    %product = "toy.mul"(%carry, %x) : (!toy.pair, !toy.pair) -> !toy.pair
    %next = "toy.add"(%product, %x) : (!toy.pair, !toy.pair) -> !toy.pair
    "toy.yield"(%next) : (!toy.pair) -> ()
  }) : (index, !toy.pair) -> !toy.pair
  %second = call @second(%y) : (!toy.pair) -> f64
  return %second : f64
}

func.func @second(%pair: !toy.pair) -> f64 {
  %c1 = arith.constant 1 : index
  %numbers = "toy.unpack"(%pair) : (!toy.pair) -> tensor<2xf64>
  %number = tensor.extract %numbers[%c1] : tensor<2xf64>
  return %number : f64
}

// The slope is 3 x² + 2 x + 1.
func.func @slope(%x: !toy.pair, %steps: index) -> f64 {
  %gradient = ad.grad @polynomial(%x, %steps) wrt [0] : (!toy.pair, index) -> !toy.pair
  %second = call @second(%gradient) : (!toy.pair) -> f64
  return %second : f64
}

// At 3 it prints the slope, 34, and the curvature, 20.
func.func @main() -> i32 {
  %steps = arith.constant 2 : index
  %numbers = arith.constant dense<[5.0, 3.0]> : tensor<2xf64>
  %x = "toy.pack"(%numbers) : (tensor<2xf64>) -> !toy.pair
  %slope = call @slope(%x, %steps) : (!toy.pair, index) -> f64
  %gradient = ad.grad @slope(%x, %steps) wrt [0] : (!toy.pair, index) -> !toy.pair
  %curvature = call @second(%gradient) : (!toy.pair) -> f64
  vector.print %slope : f64
  vector.print %curvature : f64
  %success = arith.constant 0 : i32
  return %success : i32
}
