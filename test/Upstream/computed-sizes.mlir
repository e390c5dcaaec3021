// OneShot.cpp: the size of a result with the map `i + j` is taken from the loops, though the
// tensor may be larger.
// RUN: mlir-opt %s --resolve-shaped-type-result-dims | FileCheck %s --check-prefix=STOCK

// STOCK: %[[SIZE:.+]] = affine.apply
// STOCK: return %[[SIZE]]
func.func @f(%x: tensor<?x?xf32>, %start: tensor<?xf32>) -> index {
  %y = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i + j)>],
      iterator_types = ["reduction", "reduction"]}
      ins(%x : tensor<?x?xf32>) outs(%start : tensor<?xf32>) {
  ^bb0(%term: f32, %sum: f32):
    %next = arith.addf %sum, %term : f32
    linalg.yield %next : f32
  } -> tensor<?xf32>
  %c0 = arith.constant 0 : index
  %size = tensor.dim %y, %c0 : tensor<?xf32>
  return %size : index
}
