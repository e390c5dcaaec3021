func.func @moves(%a: vector<2x3xf64>, %b: vector<3xf64>, %s: f64) -> (vector<6xf64>, vector<3xf64>) {
  %wide = vector.broadcast %b : vector<3xf64> to vector<2x3xf64>
  %product = arith.mulf %a, %wide : vector<2x3xf64>
  %turned = vector.transpose %product, [1, 0] : vector<2x3xf64> to vector<3x2xf64>
  %flat = vector.shape_cast %turned : vector<3x2xf64> to vector<6xf64>
  %even, %odd = vector.deinterleave %flat : vector<6xf64> -> vector<3xf64>
  %mixed = vector.shuffle %even, %b [4, 0, 0] : vector<3xf64>, vector<3xf64>
  %all = vector.broadcast %s : f64 to vector<3xf64>
  %fused = vector.fma %mixed, %odd, %all : vector<3xf64>
  %woven = vector.interleave %fused, %odd : vector<3xf64> -> vector<6xf64>
  return %woven, %mixed : vector<6xf64>, vector<3xf64>
}

func.func @slices(%a: vector<3x4xf64>, %b: vector<2xf64>) -> vector<2x3xf64> {
  %put = vector.insert_strided_slice %b, %a {offsets = [1, 1], strides = [1]}
      : vector<2xf64> into vector<3x4xf64>
  %part = vector.extract_strided_slice %put {offsets = [1, 1], sizes = [2, 3], strides = [1, 1]}
      : vector<3x4xf64> to vector<2x3xf64>
  %y = arith.mulf %part, %part : vector<2x3xf64>
  return %y : vector<2x3xf64>
}

// AT: x(3), 2
func.func @elements(%a: vector<3xf64>, %i: index) -> vector<3xf64> {
  %e:3 = vector.to_elements %a : vector<3xf64>
  %v = vector.from_elements %e#2, %e#0, %e#2 : vector<3xf64>
  %picked = vector.extract %v[%i] : f64 from vector<3xf64>
  %product = arith.mulf %picked, %e#1 : f64
  %y = vector.insert %product, %v[1] : f64 into vector<3xf64>
  return %y : vector<3xf64>
}

func.func @reductions(%a: vector<4xf64>, %m: vector<2x4xf64>, %init: vector<2xf64>, %s: f64)
    -> (f64, f64, f64, vector<2xf64>) {
  %sum = vector.reduction <add>, %a, %s : vector<4xf64> into f64
  %product = vector.reduction <mul>, %a : vector<4xf64> into f64
  %least = vector.reduction <minnumf>, %a : vector<4xf64> into f64
  %rows = vector.multi_reduction <maximumf>, %m, %init [1] : vector<2x4xf64> to vector<2xf64>
  return %sum, %product, %least, %rows : f64, f64, f64, vector<2xf64>
}

func.func @contractions(%m: vector<2x3xf64>, %v: vector<3xf64>, %init: vector<2xf64>)
    -> vector<2x3xf64> {
  %y = vector.contract {
      indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (k)>,
                       affine_map<(i, k) -> (i)>],
      iterator_types = ["parallel", "reduction"]}
      %m, %v, %init : vector<2x3xf64>, vector<3xf64> into vector<2xf64>
  %outer = vector.outerproduct %y, %v, %m : vector<2xf64>, vector<3xf64>
  return %outer : vector<2x3xf64>
}

// The last element of each transfer is out of range.
// AT: x(5), x(), 2
func.func @transfers(%t: tensor<?xf64>, %padding: f64, %i: index) -> (tensor<?xf64>, vector<4xf64>) {
  %v = vector.transfer_read %t[%i], %padding : tensor<?xf64>, vector<4xf64>
  %square = arith.mulf %v, %v : vector<4xf64>
  %y = vector.transfer_write %square, %t[%i] : vector<4xf64>, tensor<?xf64>
  return %y, %square : tensor<?xf64>, vector<4xf64>
}

func.func @carried(%a: vector<2xf64>) -> vector<2xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %y = scf.for %i = %c0 to %c3 step %c1 iter_args(%v = %a) -> vector<2xf64> {
    %next = math.sin %v : vector<2xf64>
    scf.yield %next : vector<2xf64>
  }
  return %y : vector<2xf64>
}
