// The constants of Fourier transforms, kept for the lengths that were used last.

#ifndef AD_ROUTINES_TABLES_H
#define AD_ROUTINES_TABLES_H

#include "AD/Routines/Call.h"

namespace mlir::ad::routines {

class Table {
public:
  enum class Kind : uint8_t { Roots, Twiddles, Chirp, ChirpSpectrum };

  /// Finds the table, or has `fill` write its `count` elements. It is null after a fault.
  template <typename T, typename Fill>
  static Table get(const Call &call, Kind kind, int64_t length, int64_t count, Fill fill) {
    Table table(Key{length, count * int64_t(sizeof(T)), kind, sizeof(T)});
    if (!table.entry && table.allocate(call)) {
      fill(static_cast<T *>(table.address()));
      if (!call.hasFailed())
        table.publish();
    }
    return table;
  }

  Table(Table &&other) noexcept : key(other.key), entry(other.entry) { other.entry = nullptr; }
  ~Table();

  template <typename T>
  const T *data() const {
    return static_cast<const T *>(address());
  }

  struct Key {
    bool operator==(const Key &) const = default;
    int64_t length, bytes;
    Kind kind;
    uint8_t elementBytes;
  };
  struct Entry;

private:
  explicit Table(Key key);
  bool allocate(const Call &call);
  void publish();
  void *address() const;

  Key key;
  Entry *entry = nullptr;
};

} // namespace mlir::ad::routines

#endif // AD_ROUTINES_TABLES_H
