// BufferCopies.cpp, OneShot.cpp: a slice is cast to a dense array, as if its rows were contiguous.
// RUN: %stock-bufferize %s | FileCheck %s --check-prefix=STOCK
// RUN: ad-opt %s --ad-lower-to-llvm="optimize=false until=buffers" | FileCheck %s --check-prefix=OURS

//      STOCK: %[[SLICE:.+]] = memref.subview
// STOCK-NEXT: memref.cast %[[SLICE]] : {{.*}} to memref<?x?xf32>
//       OURS: %[[SLICE:.+]] = memref.subview
//       OURS: linalg.copy ins(%[[SLICE]]
func.func @f(%x: tensor<?x?xf32>, %n: index) -> tensor<?x?xf32> {
  %y = tensor.extract_slice %x[0, 0] [%n, %n] [1, 1] : tensor<?x?xf32> to tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}
