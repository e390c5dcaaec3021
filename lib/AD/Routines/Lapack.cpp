#include "AD/Routines/Lapack.h"

#include <dlfcn.h>
#include <pthread.h>

#include <climits>
#include <cstdio>

namespace mlir::ad::routines {
namespace {

constexpr int nameCount = int(Name::count);
constexpr const char *realNames[nameCount] = {"gemm",  "syrk",  "trsm",  "trsv",  "laswp", "potrf",
                                              "getrf", "geqrf", "orgqr", "syevd", "gesdd"};
constexpr const char *complexNames[nameCount] = {
    "gemm", "herk", "trsm", "trsv", "laswp", "potrf", "getrf", "geqrf", "ungqr", "heevd", "gesdd"};

/// OpenBLAS has buffers for about this many callers at once.
constexpr int64_t mostCallers = 64;

char scipyPath[PATH_MAX];
pthread_once_t loading = PTHREAD_ONCE_INIT;
pthread_mutex_t turn = PTHREAD_MUTEX_INITIALIZER;
void *table[4][nameCount];
bool isLoaded = false, isThreadSafe = false;

void load() {
  bool isScipy = *scipyPath;
  void *library = dlopen(isScipy ? scipyPath : "liblapack.so.3", RTLD_NOW | RTLD_LOCAL);
  if (!library)
    return;
  for (int type = 0; type < 4; ++type) {
    for (int name = 0; name < nameCount; ++name) {
      char symbol[32];
      snprintf(symbol, sizeof symbol, "%s%c%s_", isScipy ? "scipy_" : "", "sdcz"[type],
               (type < 2 ? realNames : complexNames)[name]);
      table[type][name] = dlsym(library, symbol);
      if (!table[type][name])
        return;
    }
  }
  // This copy is ours alone. Its own threads then sleep, and our tasks divide the work.
  if (void *setThreads = dlsym(library, "scipy_openblas_set_num_threads"))
    reinterpret_cast<void (*)(int)>(setThreads)(1);
  isThreadSafe = isScipy;
  isLoaded = true;
}

} // namespace

void useScipyOpenBlas(const char *path) { snprintf(scipyPath, sizeof scipyPath, "%s", path); }

Lapack::Lapack(Call &call) {
  pthread_once(&loading, load);
  if (!isLoaded) {
    call.fail(AD_ERROR_HOST, *scipyPath ? "cannot load the OpenBLAS of the package scipy-openblas32"
                                        : "a matrix of this size needs LAPACK, and 'liblapack.so.3' "
                                          "cannot be loaded; install OpenBLAS");
    return;
  }
  if (double(call.size(0, -2)) * double(call.size(0, -1)) > INT_MAX) {
    call.fail(AD_ERROR_SHAPE, "LAPACK cannot take a matrix of more than 2147483647 elements");
    return;
  }
  functions = table[int(call.element)];
  call.mostTasks = isThreadSafe ? mostCallers : 1;
  isLocked = !isThreadSafe;
  if (isLocked)
    pthread_mutex_lock(&turn);
}

Lapack::~Lapack() {
  if (isLocked)
    pthread_mutex_unlock(&turn);
}

} // namespace mlir::ad::routines
