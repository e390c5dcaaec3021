#include "AD/Routines/Tables.h"

#include <pthread.h>

#include <cstdlib>

namespace mlir::ad::routines {

/// Its elements follow it.
struct alignas(64) Table::Entry {
  Key key;
  /// The list counts as one.
  int users;
  Entry *next;
};

namespace {

constexpr int64_t mostBytes = int64_t{256} << 20;
constexpr int mostTables = 64;

pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
Table::Entry *newest = nullptr;

struct Lock {
  Lock() { pthread_mutex_lock(&mutex); }
  ~Lock() { pthread_mutex_unlock(&mutex); }
};

void release(Table::Entry *entry) {
  if (--entry->users == 0)
    free(entry);
}

} // namespace

Table::Table(Key key) : key(key) {
  Lock lock;
  Entry **link = &newest;
  while (*link && (*link)->key != key)
    link = &(*link)->next;
  if (!*link)
    return;
  entry = *link;
  ++entry->users;
  *link = entry->next;
  entry->next = newest;
  newest = entry;
}

Table::~Table() {
  Lock lock;
  if (entry)
    release(entry);
}

bool Table::allocate(const Call &call) {
  entry = static_cast<Entry *>(
      aligned_alloc(sizeof(Entry), (key.bytes / sizeof(Entry) + 2) * sizeof(Entry)));
  if (entry)
    *entry = {key, 1, nullptr};
  else
    call.fail(AD_ERROR_MEMORY, "out of memory for the constants of a Fourier transform");
  return entry;
}

void Table::publish() {
  Lock lock;
  ++entry->users;
  entry->next = newest;
  newest = entry;
  int64_t bytes = 0, tables = 0;
  for (Entry **link = &newest; *link;) {
    Entry *kept = *link;
    if (bytes + kept->key.bytes <= mostBytes && tables < mostTables) {
      bytes += kept->key.bytes;
      ++tables;
      link = &kept->next;
    } else {
      *link = kept->next;
      release(kept);
    }
  }
}

void *Table::address() const { return entry ? entry + 1 : nullptr; }

} // namespace mlir::ad::routines
