// Elementary functions in f32 and f64, within 4 ulp over the whole range.
// A scalar and a lane of a vector get the same bits.

#ifndef AD_CODEGEN_LOWER_ELEMENTARY_H
#define AD_CODEGEN_LOWER_ELEMENTARY_H

#include "Emit/Number.h"

namespace mlir::ad::codegen::elementary {

Number exp(Number x);
Number exp2(Number x);
Number expm1(Number x);
Number tanh(Number x);
/// `exp(-2|x|)`, from which the slope of `tanh` is made. LLVM shares most of it with `tanh(x)`.
Number decay(Number x);
Number sinh(Number x);
Number cosh(Number x);
Number log(Number x);
Number log2(Number x);
Number log10(Number x);
Number log1p(Number x);
Number erf(Number x);
Number erfc(Number x);
Number asinh(Number x);
Number acosh(Number x);
Number atanh(Number x);

Number sin(Number x);
Number cos(Number x);
Number tan(Number x);
Number asin(Number x);
Number acos(Number x);
Number atan(Number x);
Number atan2(Number y, Number x);

Number pow(Number x, Number y);
Number cbrt(Number x);

} // namespace mlir::ad::codegen::elementary

#endif // AD_CODEGEN_LOWER_ELEMENTARY_H
