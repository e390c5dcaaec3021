#ifndef AD_IR_OPTIONS_H
#define AD_IR_OPTIONS_H

namespace mlir::ad {

/// Who gets the derivative when several operands or elements tie for a maximum or a minimum.
enum class TieRule { Split, First, Last };

} // namespace mlir::ad

#endif // AD_IR_OPTIONS_H
