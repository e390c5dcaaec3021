// BufferCopies.cpp: a caller writes to a result that is a constant, in read-only memory.
// RUN: %stock-bufferize %s | FileCheck %s --check-prefix=STOCK

// STOCK-LABEL: func.func private @zeros
//  STOCK-NEXT:   %[[CONSTANT:.+]] = memref.get_global
//  STOCK-NEXT:   return %[[CONSTANT]]
//       STOCK:   %[[RESULT:.+]] = call @zeros
//  STOCK-NEXT:   memref.store %{{.*}}, %[[RESULT]]
func.func private @zeros() -> tensor<4xf32> {
  %zeros = arith.constant dense<0.0> : tensor<4xf32>
  return %zeros : tensor<4xf32>
}

func.func @f(%at: index, %v: f32) -> tensor<4xf32> {
  %zeros = call @zeros() : () -> tensor<4xf32>
  %y = tensor.insert %v into %zeros[%at] : tensor<4xf32>
  return %y : tensor<4xf32>
}
