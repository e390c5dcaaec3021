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

typedef enum AdStatus {
  AD_OK,
  AD_ERROR_ASSERTION,
  AD_ERROR_SHAPE,
  AD_ERROR_INDEX,
  AD_ERROR_DIVISION_BY_ZERO,
  AD_ERROR_MEMORY,
  AD_ERROR_NAN,
  AD_ERROR_HOST,
  AD_ERROR_CANCELLED
} AdStatus;

/* Memory that the context owns, aligned to 64 bytes. */
typedef struct AdBuffer {
  void *data;
  int64_t bytes;
} AdBuffer;

/* All that compiled code needs from outside. A context serves one call at a time. A callback
   reports a fault by setting `status`, which ends the call. */
typedef struct AdContext AdContext;
typedef void (*AdTask)(AdContext *, void *closure, int64_t index, int64_t tasks);
struct AdContext {
  /* An AdStatus. */
  int64_t status;
  /* Loops count this down, and call `poll` when it is negative. */
  int64_t budget;
  /* A recursion fails when its stack is below this address. */
  uintptr_t stackLimit;
  /* For temporaries of static size. It may be kept between calls. */
  AdBuffer workspace;
  /* One for each task, for temporaries inside a kernel. They too may be kept. */
  AdBuffer *scratch;

  /* Sets `status`, from any thread. `message` is followed by `count` of the two numbers. */
  void (*fail)(AdContext *, int64_t status, const char *message, int64_t count, int64_t first,
               int64_t second);
  /* Makes `buffer` hold at least `bytes`. Its contents are lost. A task may pass only its own
     scratch. */
  void (*reserve)(AdContext *, AdBuffer *buffer, int64_t bytes);
  /* Empties `buffer`. What is not released is the context's to free after the call. */
  void (*release)(AdContext *, AdBuffer *buffer);
  /* Memory for a result whose shape is dynamic. */
  void *(*allocateResult)(AdContext *, int64_t result, int64_t bytes);
  /* Chooses from 1 to `most` tasks, runs each index once on any thread, and returns their count. */
  int64_t (*parallel)(AdContext *, AdTask task, void *closure, int64_t most);
  /* Runs the declaration that has the attribute `ad.host = id`. */
  void (*callHost)(AdContext *, int64_t id, const AdArray *arguments, const AdArray *results);
  /* Resets `budget`, and may cancel the call. Of a kernel's tasks only the first calls it. */
  void (*poll)(AdContext *);
  /* Only when profiling: before each kernel with a null name, and after it. */
  void (*profile)(AdContext *, const char *name, const char *location, int64_t flops,
                  int64_t bytes);
};

/* Every public function becomes one of these, and returns an AdStatus. The caller gives the `data`
   of each result whose shape is static. For the others it gives room for the `shape`, and the
   function fills both fields. */
typedef int64_t (*AdFunction)(AdContext *, const AdArray *arguments, AdArray *results);

#endif /* AD_RUNTIME_ABI_H */
