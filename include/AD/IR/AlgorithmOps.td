// The ops that stand for a whole algorithm: factorizations, solves, Fourier transforms and sorts.

#ifndef AD_IR_ALGORITHMOPS_TD
#define AD_IR_ALGORITHMOPS_TD

include "AD/IR/ADBase.td"

def AD_Number : AnyTypeOf<[F32, F64, Complex<F32>, Complex<F64>]>;
def AD_Numbers : RankedTensorOf<[AD_Number]>;
def AD_Reals : RankedTensorOf<[F32, F64]>;
def AD_Rows : RankedTensorOf<[I32]>;

// Leading dimensions are a batch, and are the same for all operands and results.
class AD_AlgorithmOp<string mnemonic, string format> : AD_Op<mnemonic, [Pure]> {
  let assemblyFormat = format # " attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def AD_CholeskyOp : AD_AlgorithmOp<"cholesky", "$matrix"> {
  let summary = "The lower triangular L with L Lᴴ = A";
  let description = [{
    Reads the lower triangle of a Hermitian matrix. The result is NaN unless the matrix is positive
    definite.

    ```mlir
    %l = ad.cholesky %a : (tensor<100x3x3xf64>) -> tensor<100x3x3xf64>
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix);
  let results = (outs AD_Numbers:$factor);
}

def AD_LuOp : AD_AlgorithmOp<"lu", "$matrix"> {
  let summary = "An LU factorization with row pivoting";
  let description = [{
    `factors` holds U, and below the diagonal L, whose own diagonal is 1. Row i of L U is row
    `permutation[i]` of the matrix. Step i exchanged row i with row `pivots[i]`. A singular matrix
    has factors too, but their derivative is NaN.

    ```mlir
    %lu, %pivots, %rows = ad.lu %a
        : (tensor<5x3xf32>) -> (tensor<5x3xf32>, tensor<3xi32>, tensor<5xi32>)
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix);
  let results = (outs AD_Numbers:$factors, AD_Rows:$pivots, AD_Rows:$permutation);
}

def AD_SolveOp : AD_AlgorithmOp<"solve", [{
    (`transposed` $transposed^)? (`strong_zero` $strong_zero^)? $matrix `,` $rhs
    `with` $factors `,` $permutation}]> {
  let summary = "Solves A X = B, given the LU factorization of A";
  let description = [{
    `factors` and `permutation` must be those that `ad.lu` gives for the matrix. They decide the
    result, but the derivative goes to the matrix, so that every solve of the derivative reuses
    them. `transposed` solves Aᵀ X = B, with no conjugate.

    A singular matrix gives NaN. With `strong_zero`, a column of zeros stays zero even then.

    ```mlir
    %x = ad.solve %a, %b with %lu, %rows
        : (tensor<3x3xf64>, tensor<3x1xf64>, tensor<3x3xf64>, tensor<3xi32>) -> tensor<3x1xf64>
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix, AD_Numbers:$rhs, AD_Numbers:$factors,
                       AD_Rows:$permutation, UnitAttr:$transposed, UnitAttr:$strong_zero);
  let results = (outs AD_Numbers:$solution);
}

def AD_TriangularSolveOp : AD_AlgorithmOp<"triangular_solve", [{
    (`upper` $upper^)? (`unit_diagonal` $unit_diagonal^)? (`transposed` $transposed^)?
    (`strong_zero` $strong_zero^)? $matrix `,` $rhs}]> {
  let summary = "Solves A X = B for a triangular A";
  let description = [{
    Reads the lower triangle of the matrix, or the `upper` one. With `unit_diagonal` it takes the
    diagonal for ones. `transposed` and `strong_zero` are those of `ad.solve`.

    ```mlir
    %x = ad.triangular_solve transposed %l, %b
        : (tensor<?x?xf64>, tensor<?x4xf64>) -> tensor<?x4xf64>
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix, AD_Numbers:$rhs, UnitAttr:$upper,
                       UnitAttr:$unit_diagonal, UnitAttr:$transposed, UnitAttr:$strong_zero);
  let results = (outs AD_Numbers:$solution);
}

def AD_TridiagonalSolveOp : AD_AlgorithmOp<"tridiagonal_solve", [{
    (`strong_zero` $strong_zero^)? $below `,` $diagonal `,` $above `,` $rhs}]> {
  let summary = "Solves A X = B for a tridiagonal A, with row pivoting";
  let description = [{
    Row i of A has `below[i]`, `diagonal[i]` and `above[i]`. The first of `below` and the last of
    `above` are not read. `strong_zero` is that of `ad.solve`.

    ```mlir
    %x = ad.tridiagonal_solve %below, %diagonal, %above, %b
        : (tensor<9xf64>, tensor<9xf64>, tensor<9xf64>, tensor<9x2xf64>) -> tensor<9x2xf64>
    ```
  }];
  let arguments = (ins AD_Numbers:$below, AD_Numbers:$diagonal, AD_Numbers:$above,
                       AD_Numbers:$rhs, UnitAttr:$strong_zero);
  let results = (outs AD_Numbers:$solution);
}

def AD_QrOp : AD_AlgorithmOp<"qr", "(`full` $full^)? $matrix"> {
  let summary = "Orthonormal columns Q and an upper triangular R with Q R = A";
  let description = [{
    Q has as many columns as the shorter side of the matrix, or with `full` as many as it has rows.
    Those further columns have no derivative. The signs are LAPACK's.

    ```mlir
    %q, %r = ad.qr %a : (tensor<5x3xf64>) -> (tensor<5x3xf64>, tensor<3x3xf64>)
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix, UnitAttr:$full);
  let results = (outs AD_Numbers:$q, AD_Numbers:$r);
}

def AD_EighOp : AD_AlgorithmOp<"eigh", "$matrix"> {
  let summary = "The rising eigenvalues of a Hermitian matrix, and its eigenvectors as columns";
  let description = [{
    Reads the lower triangle. The sign or phase of each vector is arbitrary, so only what does not
    depend on a phase has a derivative.

    ```mlir
    %w, %v = ad.eigh %a : (tensor<3x3xcomplex<f32>>) -> (tensor<3xf32>, tensor<3x3xcomplex<f32>>)
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix);
  let results = (outs AD_Reals:$values, AD_Numbers:$vectors);
}

def AD_SvdOp : AD_AlgorithmOp<"svd", "(`full` $full^)? $matrix"> {
  let summary = "The singular value decomposition U diag(S) Vᴴ = A, with S falling";
  let description = [{
    With `full`, U and Vᴴ are square. They then have a derivative only if the matrix is square too.
    Signs and phases are arbitrary, as those of `ad.eigh` are.

    ```mlir
    %u, %s, %vh = ad.svd %a : (tensor<5x3xf64>) -> (tensor<5x3xf64>, tensor<3xf64>, tensor<3x3xf64>)
    ```
  }];
  let arguments = (ins AD_Numbers:$matrix, UnitAttr:$full);
  let results = (outs AD_Numbers:$u, AD_Reals:$values, AD_Numbers:$vh);
}

def AD_FftOp : AD_AlgorithmOp<"fft", [{
    (`inverse` $inverse^)? $input `axes` $axes (`length` $length^)?}]> {
  let summary = "A discrete Fourier transform over the last `axes` dimensions";
  let description = [{
    Sums x[j] exp(-2πi jk/n), or with `inverse` x[j] exp(2πi jk/n). Neither is divided by n.

    Of a real input, the result has the first n/2 + 1 frequencies along the last dimension. A real
    result needs `inverse` and such an input, and n as `length`. It ignores the imaginary parts that
    the spectrum of a real signal cannot have.

    ```mlir
    %spectrum = ad.fft %x axes 1 : (tensor<8x100xf32>) -> tensor<8x51xcomplex<f32>>
    %y = ad.fft inverse %spectrum axes 1 length %n
        : (tensor<8x51xcomplex<f32>>, index) -> tensor<8x100xf32>
    ```
  }];
  let arguments = (ins AD_Numbers:$input, Optional<Index>:$length,
                       ConfinedAttr<I64Attr, [IntPositive]>:$axes, UnitAttr:$inverse);
  let results = (outs AD_Numbers:$output);
}

def AD_SortOp : AD_AlgorithmOp<"sort", [{
    (`descending` $descending^)? $inputs `keys` $keys (`first` $first^)?}]> {
  let summary = "Sorts tensors of one shape together, along their last dimension";
  let description = [{
    The first `keys` operands decide the order, the first of them most. Equal elements keep their
    order. Integers are signed, false comes before true, -0 equals 0, and NaN is largest.

    The results are the position that each element came from, and the sorted operands. With `first`
    they hold only that many elements, so this takes the five largest:

    ```mlir
    %positions, %top = ad.sort descending %x keys 1 first 5
        : (tensor<8x1000xf32>) -> (tensor<8x5xi64>, tensor<8x5xf32>)
    ```
  }];
  let arguments = (ins Variadic<AnyRankedTensor>:$inputs,
                       ConfinedAttr<I64Attr, [IntPositive]>:$keys, UnitAttr:$descending,
                       OptionalAttr<ConfinedAttr<I64Attr, [IntNonNegative]>>:$first);
  let results = (outs RankedTensorOf<[I64]>:$order, Variadic<AnyRankedTensor>:$sorted);
}

#endif // AD_IR_ALGORITHMOPS_TD
