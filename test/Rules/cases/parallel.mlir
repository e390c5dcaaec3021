// Each way in which the iterations of an `scf.forall` read what they capture.

!T = tensor<6xf64>
!M = tensor<6x3xf64>

func.func @stencil_with_a_shared_scalar(%x: !T, %rate: f64) -> !T {
  %c1 = arith.constant 1 : index
  %y = scf.forall (%i) = (1) to (5) step (1) shared_outs(%out = %x) -> !T {
    %before = arith.subi %i, %c1 : index
    %after = arith.addi %i, %c1 : index
    %a = tensor.extract %x[%before] : !T
    %b = tensor.extract %x[%after] : !T
    %c = tensor.extract %x[%c1] : !T
    %ab = arith.mulf %a, %b : f64
    %abc = math.fma %ab, %rate, %c : f64
    %part = tensor.from_elements %abc : tensor<f64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<f64> into !T
    }
  }
  return %y : !T
}

func.func @overlapping_windows(%x: !M) -> tensor<2x2x2xf64> {
  %empty = tensor.empty() : tensor<2x2x2xf64>
  %y = scf.forall (%i, %j) in (2, 2) shared_outs(%out = %empty) -> tensor<2x2x2xf64> {
    %window = tensor.extract_slice %x[%i, %j] [2, 1] [2, 1] : !M to tensor<2xf64>
    %part = math.sin %window : tensor<2xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i, %j, 0] [1, 1, 2] [1, 1, 1]
          : tensor<2xf64> into tensor<2x2x2xf64>
    }
  }
  return %y : tensor<2x2x2xf64>
}

// AT: x(5, 3), x(3)
func.func @rows_read_in_a_loop(%x: tensor<?x3xf64>, %w: tensor<3xf64>) -> tensor<?xf64> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %one = arith.constant 1.0 : f64
  %n = tensor.dim %x, %c0 : tensor<?x3xf64>
  %empty = tensor.empty(%n) : tensor<?xf64>
  %y = scf.forall (%i) in (%n) shared_outs(%out = %empty) -> tensor<?xf64> {
    %end = arith.minsi %i, %c3 : index
    %last = scf.for %j = %c0 to %end step %c1 iter_args(%s = %one) -> f64 {
      %a = tensor.extract %x[%i, %j] : tensor<?x3xf64>
      %b = tensor.extract %w[%j] : tensor<3xf64>
      %next = math.fma %s, %a, %b : f64
      scf.yield %next : f64
    }
    %part = tensor.from_elements %last : tensor<1xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%i] [1] [1] : tensor<1xf64> into tensor<?xf64>
    }
  }
  return %y : tensor<?xf64>
}

func.func @tiles_of_which_the_last_is_short(%x: !T, %start: !T) -> !T {
  %y = scf.forall (%i) in (2) shared_outs(%out = %start) -> !T {
    %at = affine.apply affine_map<(i) -> (i * 4)>(%i)
    %size = affine.min affine_map<(i) -> (4, 5 - i * 4)>(%i)
    %tile = tensor.extract_slice %x[%at] [%size] [1] : !T to tensor<?xf64>
    %old = tensor.extract_slice %out[%at] [%size] [1] : !T to tensor<?xf64>
    %part = arith.mulf %tile, %old : tensor<?xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%at] [%size] [1] : tensor<?xf64> into !T
    }
  }
  return %y : !T
}

func.func @writes_that_are_not_proven_apart(%x: !T) -> !T {
  %c5 = arith.constant 5 : index
  %c6 = arith.constant 6 : index
  %y = scf.forall (%i) in (4) shared_outs(%out = %x) -> !T {
    %far = arith.muli %i, %c5 : index
    %at = arith.remui %far, %c6 : index
    %element = tensor.extract_slice %x[%i] [1] [1] : !T to tensor<1xf64>
    %part = math.exp %element : tensor<1xf64>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %part into %out[%at] [1] [1] : tensor<1xf64> into !T
    }
  }
  return %y : !T
}
