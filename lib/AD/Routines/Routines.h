// The native routines that compiled code calls for large factorizations, Fourier transforms and
// sorts. They need only the C library, so that C programs can link them: no exception, no `new`
// and no static that is constructed.

#ifndef AD_ROUTINES_ROUTINES_H
#define AD_ROUTINES_ROUTINES_H

#include "AD/Runtime/ABI.h"

namespace mlir::ad::routines {

enum class Element : uint8_t { F32, F64, C64, C128, I32, I64 };

/// What a routine is told beside its arrays, in one word.
struct Options {
  /// Of the first operand. That of a Fourier transform is the real type of its parts.
  Element element;
  uint8_t rank;
  uint8_t axes;
  uint8_t flags;
  /// Of the target, so that a function for a lesser processor runs what that would.
  int32_t vectorBytes;
};

enum Flag : uint8_t {
  Upper = 1,
  UnitDiagonal = 2,
  Transposed = 4,
  StrongZero = 8,
  /// The vectors are not read.
  ValuesOnly = 16,
  Inverse = 32,
  RealInput = 64,
  RealOutput = 128
};

/// `arrays` are the op's operands, then its results. A fault sets the context's status.
using Routine = void(AdContext *, const AdArray *arrays, int64_t options);

/// No function of a user can have such a name.
constexpr const char *namePrefix = "ad.routine.";

Routine cholesky asm("ad.routine.cholesky"), lu asm("ad.routine.lu"), qr asm("ad.routine.qr"),
    eigh asm("ad.routine.eigh"), svd asm("ad.routine.svd"), fft asm("ad.routine.fft");
/// Takes the factors, the right side and the permutation.
Routine solve asm("ad.routine.solve");
Routine triangularSolve asm("ad.routine.triangular_solve");
/// Takes integer keys, and gives the first positions of their order.
Routine sort asm("ad.routine.sort");

/// Makes later calls use SciPy's build of OpenBLAS, at this path, and not the system's LAPACK. It
/// has no effect once a routine has loaded either.
void useScipyOpenBlas(const char *path);

} // namespace mlir::ad::routines

#endif // AD_ROUTINES_ROUTINES_H
