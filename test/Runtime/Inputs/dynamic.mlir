func.func @doubled(%x: tensor<?xf32>, %times: index) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %ok = arith.cmpi sge, %times, %c0 : index
  cf.assert %ok, "the count is negative"
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %times step %c1 iter_args(%s = %x) -> tensor<?xf32> {
    %t = tensor.concat dim(0) %s, %s : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %t : tensor<?xf32>
  }
  return %y : tensor<?xf32>
}
