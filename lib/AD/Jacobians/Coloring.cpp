#include "AD/Jacobians/Sparsity.h"

#include <numeric>

std::vector<int64_t> mlir::ad::colorColumns(ArrayRef<int64_t> starts, ArrayRef<int64_t> columns,
                                            int64_t columnCount) {
  // The transpose: the rows of each column.
  std::vector<int64_t> ends(columnCount + 1), rows(columns.size());
  for (int64_t column : columns)
    ++ends[column + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  auto getRow = [&](int64_t row) {
    return columns.slice(starts[row], starts[row + 1] - starts[row]);
  };
  for (size_t row = 0; row + 1 < starts.size(); ++row)
    for (int64_t column : getRow(row))
      rows[ends[column]++] = row;

  std::vector<int64_t> colors(columnCount), lastForbiddenFor(columnCount + 1, -1);
  for (int64_t column = 0, entry = 0; column < columnCount; ++column) {
    for (; entry < ends[column]; ++entry)
      for (int64_t neighbor : getRow(rows[entry]))
        if (neighbor < column)
          lastForbiddenFor[colors[neighbor]] = column;
    while (lastForbiddenFor[colors[column]] == column)
      ++colors[column];
  }
  return colors;
}
