// The squared error of the line `p[0] * x + p[1]`, on any number of points.
func.func @loss(%p: tensor<2xf64>, %x: tensor<?xf64>, %y: tensor<?xf64>) -> f64 {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %slope = tensor.extract %p[%c0] : tensor<2xf64>
  %offset = tensor.extract %p[%c1] : tensor<2xf64>
  %zero = arith.constant dense<0.0> : tensor<f64>
  %sum = linalg.generic {
      indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>, affine_map<(i) -> ()>],
      iterator_types = ["reduction"]}
      ins(%x, %y : tensor<?xf64>, tensor<?xf64>) outs(%zero : tensor<f64>) {
  ^bb0(%xi: f64, %yi: f64, %total: f64):
    %line = math.fma %slope, %xi, %offset : f64
    %error = arith.subf %line, %yi : f64
    %more = math.fma %error, %error, %total : f64
    linalg.yield %more : f64
  } -> tensor<f64>
  %loss = tensor.extract %sum[] : tensor<f64>
  return %loss : f64
}
