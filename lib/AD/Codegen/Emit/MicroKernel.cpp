#include "Emit/MicroKernel.h"

#include "mlir/Dialect/Math/IR/Math.h"

namespace mlir::ad::codegen {
namespace {

/// How far ahead packing fetches rows, which are too far apart for the hardware to guess.
constexpr int64_t prefetchedRows = 8;

/// Calls `visit` on each run-time member of `band`, in the order of the function's arguments.
void visitArguments(Band &band, function_ref<void(Value &)> visitValue,
                    function_ref<void(Size &)> visitSize) {
  for (Value *value : {&band.a, &band.b, &band.c, &band.addsToC, &band.init, &band.hasStrongZero})
    visitValue(*value);
  for (Size *size : {&band.rows, &band.columns, &band.rowStrideA, &band.rowStrideC})
    visitSize(*size);
  for (Band::Sum &sum : band.sums)
    for (Size *size : {&sum.count, &sum.strideA, &sum.strideB})
      visitSize(*size);
}

void prefetch(Code &code, Value pointer) {
  code.make<LLVM::Prefetch>(pointer, /*rw=*/0, /*hint=*/3, /*cache=*/1);
}

/// The body of a function that takes a band.
class BandCode {
public:
  BandCode(Code &code, Band shape, const Target &target)
      : code(code), band(std::move(shape)), target(target),
        lanes(code, target.vectorBytes / elementBytes(band.element)) {
    unsigned next = 0;
    visitArguments(
        band, [&](Value &value) { value = code.argument(next++); },
        [&](Size &size) { size = Size(code.argument(next++)); });
    for (int64_t vector : llvm::seq(band.vectors))
      masks.push_back(vector < band.vectors - band.maskedVectors
                          ? nullptr
                          : lanes.below(band.columns - vector * lanes.count));
  }

  void multiply() {
    code.loop(0, band.rows, band.tileRows, [&](Size first) {
      // A tile that overhangs repeats the last row, which then gets the same value again.
      SmallVector<Row> rows;
      for (int64_t row : llvm::seq(band.tileRows)) {
        rows.push_back(locate(row == 0 ? first : code.min(first + row, band.rows - 1)));
        for (int64_t byte = 0; byte < band.vectors * target.vectorBytes; byte += cacheLineBytes)
          prefetch(code, code.atByte(rows.back().c, byte));
      }
      Code::Values totals = sumTile(rows, /*guards=*/false);
      // A sum that comes out free of NaN needed no guard.
      code.when(
          code.both(band.hasStrongZero, hasNaN(totals)),
          [&] {
            code.loop(first, code.min(first + band.tileRows, band.rows), 1,
                      [&](Size row) { store(locate(row), sumTile(locate(row), /*guards=*/true)); });
          },
          [&] { store(rows, totals); });
    });
  }

  /// From `b` to `c`.
  void pack() { pack(band.sums, band.b, band.c); }

private:
  struct Row {
    Size offsetA;
    Value c;
  };

  Value at(Value pointer, const Size &offset) { return code.at(pointer, band.element, offset); }

  Code::Values loadColumns(Value b) {
    Code::Values columns;
    for (auto [vector, mask] : llvm::enumerate(masks))
      columns.push_back(lanes.load(band.element, at(b, int64_t(vector) * lanes.count), mask));
    return columns;
  }

  Row locate(const Size &row) {
    return {Size(code.integer(row * band.rowStrideA)), at(band.c, row * band.rowStrideC)};
  }

  Code::Values sumTile(ArrayRef<Row> rows, bool guards) {
    Value start =
        code.make<arith::SelectOp>(band.addsToC, code.real(band.element, -0.0), band.init);
    return sum(band.sums, rows, guards, band.a, band.b,
               Code::Values(rows.size() * band.vectors, lanes.broadcast(start)));
  }

  Code::Values sum(ArrayRef<Band::Sum> sums, ArrayRef<Row> rows, bool guards, Value a, Value b,
                   ValueRange totals) {
    if (!sums.empty())
      return code.loop(0, sums[0].count, 1, totals, [&](Size step, ValueRange running) {
        return sum(sums.drop_front(), rows, guards, at(a, step * sums[0].strideA),
                   at(b, step * sums[0].strideB), running);
      });
    Code::Values columns = loadColumns(b), results;
    for (const Row &row : rows) {
      Value factor = lanes.broadcast(code.load(band.element, at(a, row.offsetA)));
      for (Value column : columns) {
        Value total = totals[results.size()];
        Value next =
            target.hasFMA
                ? Value(code.make<math::FmaOp>(factor, column, total))
                : code.make<arith::AddFOp>(total, code.make<arith::MulFOp>(factor, column));
        if (guards)
          next = code.make<arith::SelectOp>(code.both(isNonzero(factor), isNonzero(column)), next,
                                            total);
        results.push_back(next);
      }
    }
    return results;
  }

  Value isNonzero(Value x) {
    return code.make<arith::CmpFOp>(arith::CmpFPredicate::UNE, x, code.real(x.getType(), 0));
  }

  /// One comparison serves two vectors.
  Value hasNaN(ArrayRef<Value> totals) {
    Value isNumber;
    for (size_t i = 0; i < totals.size(); i += 2)
      isNumber =
          code.both(isNumber, code.make<arith::CmpFOp>(arith::CmpFPredicate::ORD, totals[i],
                                                       totals[std::min(i + 1, totals.size() - 1)]));
    return code.make<arith::XOrIOp>(allLanes(code, isNumber),
                                    code.constant(code.getBoolAttr(true)));
  }

  void store(ArrayRef<Row> rows, Code::Values totals) {
    auto address = [&](size_t position) {
      return at(rows[position / band.vectors].c, int64_t(position) % band.vectors * lanes.count);
    };
    totals = code.choose(
        band.addsToC,
        [&] {
          Code::Values added;
          for (auto [position, total] : llvm::enumerate(totals))
            added.push_back(
                code.make<arith::AddFOp>(total, lanes.load(band.element, address(position),
                                                           masks[position % band.vectors])));
          return added;
        },
        [&] { return totals; });
    for (auto [position, total] : llvm::enumerate(totals))
      lanes.store(total, address(position), masks[position % band.vectors]);
  }

  Value pack(ArrayRef<Band::Sum> sums, Value from, Value to) {
    if (!sums.empty())
      return code.loop(0, sums[0].count, 1, to, [&](Size step, ValueRange next) {
        return Code::Values{pack(sums.drop_front(), at(from, step * sums[0].strideB), next[0])};
      })[0];
    Value ahead = at(from, band.sums.back().strideB * prefetchedRows);
    for (int64_t byte = 0; byte <= band.vectors * target.vectorBytes; byte += cacheLineBytes)
      prefetch(code, code.atByte(ahead, byte));
    for (auto [vector, column] : llvm::enumerate(loadColumns(from)))
      code.store(column, at(to, int64_t(vector) * lanes.count));
    return at(to, band.vectors * lanes.count);
  }

  Code &code;
  Band band;
  const Target &target;
  Lanes lanes;
  Code::Values masks;
};

void call(Emission &emission, const Twine &name, Band band, void (BandCode::*body)()) {
  Code::Values arguments;
  visitArguments(
      band, [&](Value &value) { arguments.push_back(value); },
      [&](Size &size) { arguments.push_back(emission.code.integer(size)); });
  emission.library.call(emission.code,
                        name + Twine(band.vectors) + "." + nameOf(band.element) + ".masked" +
                            Twine(band.maskedVectors) + ".sums" + Twine(band.sums.size()),
                        arguments, {}, [&](Code &code) {
                          (BandCode(code, band, emission.target).*body)();
                          return Code::Values();
                        });
}

} // namespace

void emitBand(Emission &emission, const Band &band) {
  call(emission, "product." + Twine(band.tileRows) + "x", band, &BandCode::multiply);
}

void packPanel(Emission &emission, Band &band) {
  Band copy = band;
  copy.c = emission.panel();
  call(emission, "pack.", copy, &BandCode::pack);
  band.b = copy.c;
  Size stride = band.vectors * emission.target.vectorBytes / elementBytes(band.element);
  for (Band::Sum &sum : llvm::reverse(band.sums)) {
    sum.strideB = stride;
    stride *= sum.count;
  }
}

} // namespace mlir::ad::codegen
