// Emits a matrix product, of any index order, as blocks for the micro-kernel.

#include "AD/IR/ADOps.h"
#include "Emit/MicroKernel.h"
#include "Emit/Period.h"
#include "Emit/Sums.h"

#include "llvm/Support/SaveAndRestore.h"

#include <cmath>

namespace mlir::ad::codegen {
namespace {

constexpr size_t maxInnerSums = 3;
/// A packed copy of `b` pays when this many rows read it.
constexpr double rowsWorthPacking = 32;
/// Rows that a tile repeats may waste this share before the rest gets a tile of its own.
constexpr double toleratedWaste = 0.02;

/// From the outside in: the loops that move `b`, blocks of the sum, panels of columns, the loops
/// that leave `b` where it is, and the band.
class ProductEmitter {
public:
  ProductEmitter(StageEmitter &stage, const ProductSchedule &schedule)
      : stage(stage), code(stage.code), space(stage.space), schedule(schedule), a(*schedule.a),
        b(*schedule.b), c(*schedule.c), write(stage.nest.writes[0]), element(write.value->type),
        lanes(stage.emission.target.vectorBytes / elementBytes(element)) {
    sortLoops();
  }

  void run() {
    Band band{.element = element,
              .tileRows = schedule.tile.rows,
              .vectors = schedule.tile.vectors,
              .rows = schedule.row ? space.sizes[*schedule.row] : 1,
              .rowStrideA = schedule.row ? a.strides[*schedule.row] : 0,
              .rowStrideC = schedule.row ? c.strides[*schedule.row] : 0,
              .a = start(a),
              .b = start(b),
              .c = start(c),
              .addsToC = code.constant(code.getBoolAttr(!write.init)),
              .init = write.init ? code.constant(write.init) : code.real(element, 0),
              .hasStrongZero = code.constant(code.getBoolAttr(write.value->isOp<ScaleOp>()))};
    for (unsigned loop : innerSums)
      band.sums.push_back({space.sizes[loop], a.strides[loop], b.strides[loop]});
    if (band.sums.empty())
      band.sums.push_back({1, 0, 0});
    emitMoving(movingB, band);
  }

private:
  /// The irregular terms of a product do not depend on its loops.
  Value start(const Access &access) {
    Size offset = 0;
    for (const auto &[term, stride] : access.irregular)
      offset += Size(stage.emitInvariant(term)) * stride;
    return code.at(stage.startOf(access, element), element, offset);
  }

  void sortLoops() {
    SmallVector<unsigned> order = space.loopsByStride();
    // The terms of one block, as many as the panel holds rows.
    block = maxPanelBytes / (schedule.tile.vectors * lanes * elementBytes(element));
    block = std::min(block, maxBlockTerms);
    for (unsigned loop : llvm::reverse(order)) {
      if (c.strides[loop] != 0)
        continue;
      if (!innerSums.empty()) {
        int64_t count = space.sizes[innerSums.front()].constant().value_or(INT64_MAX);
        if (innerSums.size() == maxInnerSums || count > block / 2)
          break;
        block /= count;
      }
      innerSums.insert(innerSums.begin(), loop);
    }
    readers = schedule.row ? space.estimates[*schedule.row] : 1;
    for (unsigned loop : order) {
      if (loop == schedule.column || loop == schedule.row || llvm::is_contained(innerSums, loop))
        continue;
      bool sharesB = b.strides[loop] == 0 && c.strides[loop] != 0;
      (sharesB ? sharingB : movingB).push_back(loop);
      readers *= sharesB ? space.estimates[loop] : 1;
    }
  }

  Band moved(Band band, unsigned loop, const Size &steps) {
    band.a = code.at(band.a, element, steps * a.strides[loop]);
    band.b = code.at(band.b, element, steps * b.strides[loop]);
    band.c = code.at(band.c, element, steps * c.strides[loop]);
    if (write.init && c.strides[loop] == 0)
      band.addsToC =
          code.make<arith::OrIOp>(band.addsToC, code.compare(Code::Predicate::ne, steps, 0));
    return band;
  }

  /// Emits `loop` in steps of `stride`. The loops in `entered` lie around it.
  void emitSteps(unsigned loop, const Size &end, int64_t stride, const Band &band,
                 function_ref<void(Band, Size)> body) {
    llvm::SaveAndRestore inside(entered, entered | loopBit(loop));
    auto stepsOf = [&](unsigned own, int64_t step) {
      return code.divide(space.bounds[own] + (step - 1), step);
    };
    SummingLoop summing{end, stride, stepsOf(loop, stride)};
    MemorySum sum{element, [&] { return band.c; }};
    Size iterations = partSteps * stride;
    for (unsigned other : space.loops()) {
      if (entered & loopBit(other))
        continue;
      iterations *= space.bounds[other];
      if (c.strides[other] != 0)
        sum.extents.push_back({space.sizes[other], c.strides[other], space.bounds[other]});
      else if (!llvm::is_contained(innerSums, other))
        sum.termsPerStep *= space.bounds[other];
      else if (other == innerSums[0])
        sum.termsPerStep *= stepsOf(other, block);
    }
    if (c.strides[loop] == 0)
      summing.inMemory.push_back(sum);
    llvm::SaveAndRestore outerStrides(partSteps, partSteps * stride);
    summing.emit(stage.emission, [&](Size counter) {
      pollInLoop(stage.emission, code.divide(counter, stride), summing.mostSteps, iterations,
                 /*isProduct=*/true);
      body(moved(band, loop, counter), counter);
    });
  }

  void emitMoving(ArrayRef<unsigned> loops, const Band &band) {
    if (loops.empty())
      return emitBlocks(band);
    emitSteps(loops[0], space.sizes[loops[0]], 1, band,
              [&](Band inner, Size) { emitMoving(loops.drop_front(), inner); });
  }

  void emitBlocks(Band band) {
    if (innerSums.empty())
      return emitPanels(band);
    Size count = band.sums[0].count;
    int64_t step = block;
    if (count.isStatic())
      step = llvm::divideCeil(*count.constant(), llvm::divideCeil(*count.constant(), block));
    emitSteps(innerSums[0], count, step, band, [&](Band part, Size first) {
      part.sums[0].count = code.min(step, count - first);
      emitPanels(part);
    });
  }

  void emitPanels(Band band) {
    const Size &columns = space.sizes[schedule.column];
    int64_t width = band.vectors * lanes;
    Size whole = code.divide(columns, width) * width;
    emitSteps(schedule.column, whole, width, band, [&](Band panel, Size) {
      panel.columns = width;
      panel.maskedVectors = 0;
      emitPanel(panel);
    });
    code.when(code.compare(Code::Predicate::ne, whole, columns), [&] {
      Band panel = moved(band, schedule.column, whole);
      panel.columns = columns - whole;
      panel.maskedVectors = panel.vectors;
      if (std::optional<int64_t> rest = panel.columns.constant()) {
        panel.vectors = llvm::divideCeil(*rest, lanes);
        panel.maskedVectors = *rest % lanes != 0;
      }
      emitPanel(panel);
    });
  }

  void emitPanel(Band band) {
    bool isCompact = band.sums.size() == 1 && band.sums[0].strideB == band.vectors * lanes;
    if (readers >= (isCompact ? 8 : 1) * rowsWorthPacking)
      packPanel(stage.emission, band);
    emitSharing(sharingB, band);
  }

  void emitSharing(ArrayRef<unsigned> loops, const Band &band) {
    if (loops.empty())
      return emitRows(band);
    code.loop(0, space.sizes[loops[0]], 1, [&](Size counter) {
      emitSharing(loops.drop_front(), moved(band, loops[0], counter));
    });
  }

  void emitRows(Band band) {
    int64_t rows = band.rows.constant().value_or(0), rest = rows % band.tileRows;
    if (rest == 0 || band.tileRows - rest <= toleratedWaste * rows)
      return emitBand(stage.emission, band);
    Band last = moved(band, *schedule.row, rows - rest);
    last.rows = last.tileRows = rest;
    band.rows = rows - rest;
    if (rows > rest)
      emitBand(stage.emission, band);
    emitBand(stage.emission, last);
  }

  StageEmitter &stage;
  Code &code;
  const LoopSpace &space;
  const ProductSchedule &schedule;
  const Access &a, &b, &c;
  const Write &write;
  Type element;
  int64_t lanes;
  SmallVector<unsigned> movingB, sharingB, innerSums;
  /// The most steps of the first of `innerSums` in one block.
  int64_t block = 0;
  /// How many rows use each element of `b`.
  double readers = 1;
  /// The loops around the code that is being emitted, and the product of their strides.
  LoopSet entered = 0;
  int64_t partSteps = 1;
};

} // namespace

void StageEmitter::emitAsProduct(const ProductSchedule &schedule) {
  ProductEmitter(*this, schedule).run();
}

} // namespace mlir::ad::codegen
