// Calls a hand-written `AdFunction` through the run-time library alone.

#include "AD/Runtime/Context.h"

#include <cstdio>

using namespace mlir::ad;

namespace {

struct Host : CallHost {
  void *allocateResult(int64_t, int64_t) override { return nullptr; }
};

void square(AdContext *, void *squares, int64_t index, int64_t) {
  static_cast<int64_t *>(squares)[index] = index * index;
}

/// Fails, with the number of tasks and the sum of their squares in the message.
int64_t sumSquares(AdContext *context, const AdArray *, AdArray *) {
  constexpr int64_t mostTasks = 16;
  context->reserve(context, &context->workspace, mostTasks * sizeof(int64_t));
  int64_t tasks = context->parallel(context, square, context->workspace.data, mostTasks), sum = 0;
  for (int64_t index = 0; index < tasks; ++index)
    sum += static_cast<int64_t *>(context->workspace.data)[index];
  context->fail(context, AD_ERROR_ASSERTION, "tasks and sum:", 2, tasks, sum);
  return context->status;
}

} // namespace

int main() {
  setThreadCount(4);
  Host host;
  Profile profile;
  std::optional<CallError> error = callInContext(sumSquares, nullptr, nullptr, host, profile);
  std::puts(error ? error->message.c_str() : "no error");
}
