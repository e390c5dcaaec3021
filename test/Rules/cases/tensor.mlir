// AT: x(4, 3), [[2], [0], [2]]
func.func @gather_rows(%table: tensor<4x3xf64>, %rows: tensor<3x1xindex>) -> tensor<3x1x3xf64> {
  %picked = tensor.gather %table[%rows] gather_dims([0])
      : (tensor<4x3xf64>, tensor<3x1xindex>) -> tensor<3x1x3xf64>
  %y = math.sin %picked : tensor<3x1x3xf64>
  return %y : tensor<3x1x3xf64>
}

// AT: x(2, 3, 4), [[1, 3], [0, 0]]
func.func @gather_rank_reducing(%table: tensor<2x3x4xf64>, %at: tensor<2x2xi32>) -> tensor<2x3xf64> {
  %y = tensor.gather %table[%at] gather_dims([0, 2])
      : (tensor<2x3x4xf64>, tensor<2x2xi32>) -> tensor<2x3xf64>
  return %y : tensor<2x3xf64>
}

// AT: x(2, 3), x(3, 4), [[3], [1]]
func.func @scatter_columns(%columns: tensor<2x3xf64>, %table: tensor<3x4xf64>,
                           %at: tensor<2x1xindex>) -> tensor<3x4xf64> {
  %put = tensor.scatter %columns into %table[%at] scatter_dims([1]) unique
      : (tensor<2x3xf64>, tensor<3x4xf64>, tensor<2x1xindex>) -> tensor<3x4xf64>
  %y = arith.mulf %put, %table : tensor<3x4xf64>
  return %y : tensor<3x4xf64>
}

// AT: x(4), x(3), [2, 0, 2, 2]
func.func @scatter_add(%updates: tensor<?xf64>, %table: tensor<3xf64>, %at: tensor<?xindex>)
    -> tensor<3xf64> {
  %sums = ad.scatter_add %updates into %table {
  ^bb0(%i: index):
    %position = tensor.extract %at[%i] : tensor<?xindex>
    ad.yield %position : index
  } : tensor<?xf64> into tensor<3xf64>
  %y = math.exp %sums : tensor<3xf64>
  return %y : tensor<3xf64>
}

func.func @pack_with_padding(%x: tensor<5x4xf64>, %padding: f64) -> tensor<2x2x2x3xf64> {
  %init = tensor.empty() : tensor<2x2x2x3xf64>
  %packed = linalg.pack %x padding_value(%padding : f64) outer_dims_perm = [1, 0]
      inner_dims_pos = [1, 0] inner_tiles = [2, 3] into %init
      : tensor<5x4xf64> -> tensor<2x2x2x3xf64>
  %y = math.sin %packed : tensor<2x2x2x3xf64>
  return %y : tensor<2x2x2x3xf64>
}

// AT: x(3, 2, 2), 2, 5
func.func @unpack_dynamic(%x: tensor<?x2x?xf64>, %tile: index, %rows: index) -> tensor<?x2xf64> {
  %init = tensor.empty(%rows) : tensor<?x2xf64>
  %plain = linalg.unpack %x inner_dims_pos = [0] inner_tiles = [%tile] into %init
      : tensor<?x2x?xf64> -> tensor<?x2xf64>
  %y = math.sin %plain : tensor<?x2xf64>
  return %y : tensor<?x2xf64>
}

// The padding is read from a tensor, at positions that are out of range inside the source.
// AT: x(3), x(2), 2
func.func @pad_from_tensor(%x: tensor<?xf64>, %edge: tensor<2xf64>, %low: index) -> tensor<?xf64> {
  %padded = tensor.pad %x low[%low] high[0] {
  ^bb0(%i: index):
    %e = tensor.extract %edge[%i] : tensor<2xf64>
    tensor.yield %e : f64
  } : tensor<?xf64> to tensor<?xf64>
  %y = math.exp %padded : tensor<?xf64>
  return %y : tensor<?xf64>
}

// AT: x(2, 3), x(1, 3), x(0, 3)
func.func @concat_and_flatten(%a: tensor<?x?xf64>, %b: tensor<1x3xf64>, %c: tensor<?x3xf64>)
    -> tensor<?xf64> {
  %joined = tensor.concat dim(0) %a, %c, %b, %a
      : (tensor<?x?xf64>, tensor<?x3xf64>, tensor<1x3xf64>, tensor<?x?xf64>) -> tensor<?x?xf64>
  %flat = tensor.collapse_shape %joined [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  %y = math.sin %flat : tensor<?xf64>
  return %y : tensor<?xf64>
}

// The offsets depend on the values, so each element of a batch has its own.
// AT: [0.3, 2.5, 0.7, 1.5, 0.2]
func.func @offsets_from_values(%x: tensor<5xf64>) -> tensor<5xf64> {
  %c1 = arith.constant 1 : index
  %real = tensor.extract %x[%c1] : tensor<5xf64>
  %whole = arith.fptosi %real : f64 to i64
  %at = arith.index_cast %whole : i64 to index
  %part = tensor.extract_slice %x[%at] [2] [1] : tensor<5xf64> to tensor<2xf64>
  %square = arith.mulf %part, %part : tensor<2xf64>
  %next = arith.addi %at, %c1 : index
  %put = tensor.insert_slice %square into %x[%next] [2] [1] : tensor<2xf64> into tensor<5xf64>
  %e = tensor.extract %put[%next] : tensor<5xf64>
  %y = tensor.insert %e into %put[%at] : tensor<5xf64>
  return %y : tensor<5xf64>
}

func.func @unpack_with_a_known_dynamic_size(%x: tensor<3x1x2xf64>) -> tensor<?x1xf64> {
  %c5 = arith.constant 5 : index
  %init = tensor.empty(%c5) : tensor<?x1xf64>
  %packed = tensor.cast %x : tensor<3x1x2xf64> to tensor<?x1x2xf64>
  %y = linalg.unpack %packed inner_dims_pos = [0] inner_tiles = [2] into %init
      : tensor<?x1x2xf64> -> tensor<?x1xf64>
  return %y : tensor<?x1xf64>
}

// AT: x(), x(0, 1)
func.func @empty_and_dynamic(%s: f64, %x: tensor<0x?xf64>) -> (f64, tensor<0x?xf64>) {
  return %s, %x : f64, tensor<0x?xf64>
}

// AT: x(3), 0
func.func @out_of_range_in_a_branch_not_taken(%x: tensor<3xf64>, %taken: i1) -> f64 {
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %y = scf.if %taken -> f64 {
    %past = tensor.extract %x[%c3] : tensor<3xf64>
    scf.yield %past : f64
  } else {
    %last = tensor.extract %x[%c2] : tensor<3xf64>
    scf.yield %last : f64
  }
  return %y : f64
}

func.func private @flatten(%x: tensor<?x?xf64>) -> tensor<?xf64> {
  %flat = tensor.collapse_shape %x [[0, 1]] : tensor<?x?xf64> into tensor<?xf64>
  %y = math.sin %flat : tensor<?xf64>
  return %y : tensor<?xf64>
}

// AT: x(3, 3), 2
func.func @passes_a_slice_of_dynamic_width(%x: tensor<?x?xf64>, %n: index)
    -> (tensor<?xf64>, tensor<?xf64>) {
  %part = tensor.extract_slice %x[0, 0] [%n, %n] [1, 1] : tensor<?x?xf64> to tensor<?x?xf64>
  %some = call @flatten(%part) : (tensor<?x?xf64>) -> tensor<?xf64>
  %all = call @flatten(%x) : (tensor<?x?xf64>) -> tensor<?xf64>
  return %some, %all : tensor<?xf64>, tensor<?xf64>
}

func.func @pads_an_empty_tensor(%x: tensor<2x0xf64>, %padding: f64) -> tensor<3x1xf64> {
  %y = tensor.pad %x low[1, 1] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %padding : f64
  } : tensor<2x0xf64> to tensor<3x1xf64>
  return %y : tensor<3x1xf64>
}

func.func private @column_maxima(%x: tensor<0x3xf64>, %n: index) -> tensor<?xf64> {
  %half = arith.constant 0.5 : f64
  %start = tensor.splat %half[%n] : tensor<?xf64>
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (j)>],
                       iterator_types = ["reduction", "parallel"]}
      ins(%x : tensor<0x3xf64>) outs(%start : tensor<?xf64>) {
  ^bb0(%element: f64, %largest: f64):
    %larger = arith.maximumf %element, %largest : f64
    linalg.yield %larger : f64
  } -> tensor<?xf64>
  return %y : tensor<?xf64>
}

// AT: x(0, 3), 3
func.func @callee_gives_a_zero_tangent(%x: tensor<0x3xf64>, %n: index) -> tensor<?xf64> {
  %y = ad.checkpoint @column_maxima(%x, %n) : (tensor<0x3xf64>, index) -> tensor<?xf64>
  return %y : tensor<?xf64>
}

// AT: x(2), x(3), x(6)
func.func @tiles_of_dynamic_size(%a: tensor<2xf64>, %b: tensor<?xf64>, %sums: tensor<?xf64>)
    -> tensor<?xf64> {
  %y = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (j)>,
                                        affine_map<(i, j) -> (i + j * 2)>],
                       iterator_types = ["parallel", "parallel"]}
      ins(%a, %b : tensor<2xf64>, tensor<?xf64>) outs(%sums : tensor<?xf64>) {
  ^bb0(%left: f64, %right: f64, %sum: f64):
    %product = arith.mulf %left, %right : f64
    %next = arith.addf %sum, %product : f64
    linalg.yield %next : f64
  } -> tensor<?xf64>
  return %y : tensor<?xf64>
}
