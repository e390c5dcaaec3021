// Canonicalizer.cpp, Aliases.cpp: a folded slice drops its first unit dimension, whichever it had
// dropped.
// RUN: mlir-opt %s --canonicalize | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-simplify | FileCheck %s --check-prefix=OURS

// STOCK-LABEL: @read
//       STOCK: tensor.extract_slice {{.*}} to tensor<4x1xf32>
//  OURS-LABEL: @read
//        OURS: tensor.extract_slice {{.*}} to tensor<1x4xf32>
func.func @read(%x: tensor<8x8x8xf32>) -> tensor<?x?xf32> {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = tensor.extract_slice %x[0, 0, 0] [%c1, %c4, 1] [1, 1, 1] : tensor<8x8x8xf32> to tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}

// STOCK-LABEL: @write
//       STOCK: tensor.insert_slice {{.*}} : tensor<4x1xf32> into
//  OURS-LABEL: @write
//        OURS: tensor.insert_slice {{.*}} : tensor<1x4xf32> into
func.func @write(%x: tensor<8x8x8xf32>, %part: tensor<?x?xf32>) -> tensor<8x8x8xf32> {
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %y = tensor.insert_slice %part into %x[0, 0, 0] [%c1, %c4, 1] [1, 1, 1] : tensor<?x?xf32> into tensor<8x8x8xf32>
  return %y : tensor<8x8x8xf32>
}
