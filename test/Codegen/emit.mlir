// What --ad-emit-kernels decides beyond the schedule.
// RUN: ad-opt %s --split-input-file --ad-lower-to-llvm="%target until=vectorized" | FileCheck %s

// Equal kernels are compiled once. Results go straight to the caller's memory.
// CHECK-LABEL: func.func @equal_kernels
// CHECK-COUNT-2: call @ad.kernel.0(
//   CHECK-NOT:   llvm.intr.memmove
//       CHECK:   return
func.func @equal_kernels(%x: tensor<100xf32>, %y: tensor<100xf32>) -> (tensor<100xf32>, tensor<100xf32>) {
  %a = math.exp %x : tensor<100xf32>
  %b = math.exp %y : tensor<100xf32>
  return %a, %b : tensor<100xf32>, tensor<100xf32>
}

// -----

// Three temporaries of 4,000 bytes share two places, each of whole cache lines.
// CHECK-LABEL: func.func @workspace
//       CHECK:   arith.constant 8064 : i64
!vector = tensor<1000xf32>
func.func @workspace(%x: !vector) -> !vector {
  %a = math.exp %x : !vector
  %held_a = ad.barrier %a : !vector
  %b = math.sin %held_a : !vector
  %held_b = ad.barrier %b : !vector
  %c = math.cos %held_b : !vector
  %held_c = ad.barrier %c : !vector
  %y = math.tanh %held_c : !vector
  return %y : !vector
}

// -----

// Many rows read each panel of the second factor, so it is packed first.
// CHECK-LABEL: func.func @packed_panel
//       CHECK:   call @ad.pack
!square = tensor<256x256xf32>
func.func @packed_panel(%a: !square, %b: !square) -> !square {
  %zeros = arith.constant dense<0.0> : !square
  %c = linalg.matmul ins(%a, %b : !square, !square) outs(%zeros : !square) -> !square
  return %c : !square
}

// -----

// A stage that is busy with one tile fetches the next.
// CHECK-LABEL: func.func @prefetch
//       CHECK:   llvm.intr.prefetch
!large = tensor<4096x1024xf32>
func.func @prefetch(%x: !large) -> !large {
  %e = math.exp %x : !large
  %zeros = arith.constant dense<0.0> : tensor<4096xf32>
  %sums = linalg.reduce { arith.addf } ins(%e : !large) outs(%zeros : tensor<4096xf32>) dimensions = [1]
  %empty = tensor.empty() : !large
  %spread = linalg.broadcast ins(%sums : tensor<4096xf32>) outs(%empty : !large) dimensions = [1]
  %y = arith.divf %e, %spread : !large
  return %y : !large
}
