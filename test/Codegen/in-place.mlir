// What is updated where it lies.
// RUN: ad-opt %s --ad-lower-to-llvm="%target until=buffers" | FileCheck %s

!table = tensor<100x64xf32>
!rows = tensor<8x64xf32>
!words = tensor<8xindex>
#same = affine_map<(i, j) -> (i, j)>
#add = {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}

// A scatter into zeros that is then added to an array goes straight onto that array.
// CHECK-LABEL: @scatter_onto_sum
//       CHECK: %[[SUM:.+]] = memref.alloc
//   CHECK-NOT: memref.alloc
//       CHECK: math.exp
//   CHECK-NOT: memref.alloc
//       CHECK: ad_kernel.launch {{.*}} outs(%[[SUM]] :
//       CHECK:   ad_kernel.write addf
//   CHECK-NOT: ad_kernel.nest
//       CHECK: return %[[SUM]]
func.func @scatter_onto_sum(%x: !table, %rows: !rows, %words: !words) -> !table {
  %zeros = arith.constant dense<0.0> : !table
  %sums = ad.scatter_add %rows into %zeros {
  ^bb0(%i: index, %j: index):
    %word = tensor.extract %words[%i] : !words
    ad.yield %word, %j : index, index
  } : !rows into !table
  %e = math.exp %x : !table
  %y = arith.addf %e, %sums : !table
  return %y : !table
}

// A sum that a loop carries has one buffer.
// CHECK-LABEL: @carried_sum
//       CHECK: scf.for
//   CHECK-NOT:   memref.{{alloc|copy}}
//       CHECK: return
func.func @carried_sum(%x: !table, %n: index) -> !table {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zeros = arith.constant dense<0.0> : !table
  %y = scf.for %i = %c0 to %n step %c1 iter_args(%sum = %zeros) -> !table {
    %next = linalg.generic #add ins(%x : !table) outs(%sum : !table) {
    ^bb0(%new: f32, %total: f32):
      %more = arith.addf %total, %new : f32
      linalg.yield %more : f32
    } -> !table
    scf.yield %next : !table
  }
  return %y : !table
}

// The caller's array is copied before it is written.
// CHECK-LABEL: @argument_is_kept
//       CHECK: memref.copy %arg0, %[[COPY:.+]] :
//       CHECK: ad_kernel.launch {{.*}} outs(%[[COPY]] :
func.func @argument_is_kept(%x: !table, %rows: !rows, %words: !words) -> !table {
  %sums = ad.scatter_add %rows into %x {
  ^bb0(%i: index, %j: index):
    %word = tensor.extract %words[%i] : !words
    ad.yield %word, %j : index, index
  } : !rows into !table
  return %sums : !table
}
