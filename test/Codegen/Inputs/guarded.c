/* Calls `mlir_ad_cases` with each array against a page that cannot be touched: first behind the
   array, then before it.

   The input is words of 64 bits: the numbers of arguments and of results, then for each array its
   bytes, its rank and its sizes, and for an argument its data. The output is the results' data. */

#include "cases.h"

#include <sys/mman.h>
#include <unistd.h>

enum { mostArrays = 512, mostDimensions = 8 };

static int64_t readWord(void) {
  int64_t word = 0;
  if (fread(&word, sizeof word, 1, stdin) != 1)
    abort();
  return word;
}

static char *allocateGuarded(size_t bytes, int guardsEnd) {
  size_t page = (size_t)sysconf(_SC_PAGESIZE), inside = (bytes + page - 1) / page * page;
  char *all = mmap(NULL, inside + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (all == MAP_FAILED || (inside && mprotect(all + page, inside, PROT_READ | PROT_WRITE) != 0))
    abort();
  memset(all + page, 0x5A, inside);
  return all + page + (guardsEnd ? inside - bytes : 0);
}

int main(void) {
  static int64_t shapes[mostArrays][mostDimensions];
  static size_t bytes[mostArrays];
  static AdArray arrays[2][mostArrays];
  static AdSession session;
  int64_t arguments = readWord(), all = arguments + readWord();
  for (int64_t i = 0; i < all; ++i) {
    bytes[i] = (size_t)readWord();
    for (int64_t dim = 0, rank = readWord(); dim < rank; ++dim)
      shapes[i][dim] = readWord();
    for (int side = 0; side < 2; ++side)
      arrays[side][i] = (AdArray){allocateGuarded(bytes[i], side == 0), shapes[i]};
    if (i < arguments && fread(arrays[0][i].data, 1, bytes[i], stdin) != bytes[i])
      abort();
    memcpy(arrays[1][i].data, arrays[0][i].data, bytes[i]);
  }
  for (int side = 0; side < 2; ++side) {
    if (adCall(&session, mlir_ad_cases, arrays[side], arrays[side] + arguments) != AD_OK) {
      (void)fputs(session.message, stderr);
      return 1;
    }
    for (int64_t i = arguments; i < all; ++i)
      (void)fwrite(arrays[side][i].data, 1, bytes[i], stdout);
  }
  adClose(&session);
  return 0;
}
