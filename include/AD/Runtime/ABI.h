/* How compiled code is called. This header is C. */

#ifndef AD_RUNTIME_ABI_H
#define AD_RUNTIME_ABI_H

#include <stdint.h>

/* A dense row-major array, aligned to its element. A scalar is an array of rank 0, an i1 takes a
   byte that holds 0 or 1, and an index is an int64_t. */
typedef struct AdArray {
  void *data;
  int64_t *shape;
} AdArray;

#endif /* AD_RUNTIME_ABI_H */
