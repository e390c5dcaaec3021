/* The run-time support of code that was compiled ahead of time. It is C, and goes into every
   generated header. Compile with -fopenmp to use more than one thread. */

#ifndef AD_RUNTIME_STANDALONE_H
#define AD_RUNTIME_STANDALONE_H

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define AD_MAX_THREADS 256
#ifdef _OPENMP
#define AD_OPENMP(directive) _Pragma(#directive)
#else
#define AD_OPENMP(directive)
#endif

/* Keeps memory between calls, and serves one call at a time. Start it as all zeros, and give its
   memory back with `adClose`. */
typedef struct AdSession {
  AdContext context;
  /* The most threads to use. 0 means 1. */
  int threads;
  /* How much stack a recursion may take. 0 means 1 MiB. */
  size_t stackBytes;
  /* Why the last call failed. */
  char message[512];

  AdBuffer scratch[AD_MAX_THREADS];
  /* The blocks that last no longer than the call. Each starts with a link to the next. */
  void *borrowed;
} AdSession;

enum { adAlignment = 64 };

static inline void adFail(AdContext *context, int64_t status, const char *message, int64_t count,
                          int64_t first, int64_t second) {
  char *text = ((AdSession *)context)->message;
  size_t room = sizeof((AdSession *)context)->message;
  AD_OPENMP(omp critical)
  if (context->status == AD_OK) {
    context->status = status;
    if (count == 0)
      snprintf(text, room, "%s", message);
    else if (count == 1)
      snprintf(text, room, "%s %lld", message, (long long)first);
    else
      snprintf(text, room, "%s %lld and %lld", message, (long long)first, (long long)second);
  }
}

static inline void *adAllocate(AdContext *context, int64_t bytes) {
  void *data = aligned_alloc(adAlignment, (bytes / adAlignment + 1) * adAlignment);
  if (!data)
    adFail(context, AD_ERROR_MEMORY, "out of memory; the bytes asked for are", 1, bytes, 0);
  return data;
}

static inline void *adAllocateResult(AdContext *context, int64_t result, int64_t bytes) {
  (void)result;
  return adAllocate(context, bytes);
}

static inline int adIsKept(AdSession *session, AdBuffer *buffer) {
  return buffer == &session->context.workspace ||
         (uintptr_t)buffer - (uintptr_t)session->scratch < sizeof session->scratch;
}

static inline void adRelease(AdContext *context, AdBuffer *buffer) {
  AdSession *session = (AdSession *)context;
  if (!buffer->data)
    return;
  void *block = (char *)buffer->data - adAlignment;
  if (!adIsKept(session, buffer)) {
    void **link = &session->borrowed;
    while (*link != block)
      link = (void **)*link;
    *link = *(void **)block;
  }
  free(block);
  memset(buffer, 0, sizeof *buffer);
}

static inline void adReserve(AdContext *context, AdBuffer *buffer, int64_t bytes) {
  AdSession *session = (AdSession *)context;
  adRelease(context, buffer);
  void *block = adAllocate(context, bytes + adAlignment);
  if (!block)
    return;
  if (!adIsKept(session, buffer)) {
    *(void **)block = session->borrowed;
    session->borrowed = block;
  }
  buffer->data = (char *)block + adAlignment;
  buffer->bytes = bytes;
}

static inline int64_t adParallel(AdContext *context, AdTask task, void *closure, int64_t most) {
  int64_t tasks = ((AdSession *)context)->threads;
  tasks = tasks < most ? tasks : most;
  tasks = tasks < 1 ? 1 : tasks < AD_MAX_THREADS ? tasks : AD_MAX_THREADS;
  AD_OPENMP(omp parallel for num_threads(tasks) if (tasks > 1))
  for (int64_t index = 0; index < tasks; ++index)
    task(context, closure, index, tasks);
  return tasks;
}

static inline void adPoll(AdContext *context) { context->budget = INT64_MAX; }

static inline AdStatus adCall(AdSession *session, AdFunction function, const AdArray *arguments,
                              AdArray *results) {
  AdContext *context = &session->context;
  context->status = AD_OK;
  context->stackLimit = (uintptr_t)&context - (session->stackBytes ? session->stackBytes : 1 << 20);
  context->scratch = session->scratch;
  context->fail = adFail;
  context->reserve = adReserve;
  context->release = adRelease;
  context->allocateResult = adAllocateResult;
  context->parallel = adParallel;
  context->poll = adPoll;
  function(context, arguments, results);
  while (session->borrowed) {
    void *block = session->borrowed;
    session->borrowed = *(void **)block;
    free(block);
  }
  context->stackLimit = 0;
  return (AdStatus)context->status;
}

static inline void adClose(AdSession *session) {
  adRelease(&session->context, &session->context.workspace);
  for (int task = 0; task < AD_MAX_THREADS; ++task)
    adRelease(&session->context, &session->scratch[task]);
}

#endif /* AD_RUNTIME_STANDALONE_H */
