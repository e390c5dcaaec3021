// The scalar expressions that loop nests compute.

#ifndef AD_CODEGEN_MODEL_EXPR_H
#define AD_CODEGEN_MODEL_EXPR_H

#include "IR/KernelOps.h"
#include "Model/Size.h"

#include "mlir/IR/OperationSupport.h"
#include "llvm/ADT/DenseSet.h"

#include <deque>

namespace mlir::ad::codegen {

struct ExprNode;
/// Expressions are interned, so equal ones are the same pointer, and fusing two nests shares
/// their common work with no further pass.
using Expr = const ExprNode *;

/// A set of loops, one bit for each.
using LoopSet = uint32_t;

constexpr LoopSet loopBit(unsigned loop) { return LoopSet(1) << loop; }

/// In rising order.
SmallVector<unsigned> loopsIn(LoopSet set);

/// What an access does with an index that is out of range.
enum class Bounds { Trusted, Checked, Padded };

struct ExprNode {
  enum class Kind {
    /// The counter of loop `number`.
    Loop,
    /// The index `number` plus `coefficients` times `operands`. Every index constant is one.
    Linear,
    /// `attribute`, of any other type.
    Constant,
    /// `value`, a scalar from outside the nest.
    Outer,
    /// The element of the array `value` at the indices `operands`.
    Read,
    /// The op `name` on `operands`, with the dictionary `attribute`.
    Apply,
  };

  Kind kind;
  Type type;
  SmallVector<Expr, 3> operands = {};
  SmallVector<int64_t, 2> coefficients = {};
  int64_t number = 0;
  Value value = {};
  Attribute attribute = {};
  std::optional<OperationName> name = {};
  Bounds bounds = Bounds::Trusted;

  // These are no part of a node's identity.
  LocationAttr loc = {};
  /// The loops that the value depends on.
  LoopSet loops = 0;
  /// The order of creation. Operands come first.
  unsigned id = 0;

  bool is(Kind other) const { return kind == other; }
  template <typename... OpTypes>
  bool isOp() const {
    return name && ((name->getTypeID() == TypeID::get<OpTypes>()) || ...);
  }
  std::optional<int64_t> asInteger() const;
  std::optional<APFloat> asFloat() const;
  /// An integer 0, or a float +0.
  bool isZero() const;
};

/// An index as a sum of multiples of other expressions.
struct LinearForm {
  int64_t constant = 0;
  SmallVector<std::pair<Expr, int64_t>, 4> terms;

  LinearForm(int64_t constant = 0) : constant(constant) {}
  explicit LinearForm(Expr index);
  void add(Expr index, int64_t coefficient);
  /// True if every term is a loop counter.
  bool isInLoopsOnly() const;
};

/// The least and the greatest value of an integer.
struct Interval {
  Size low, high;
};
std::optional<Interval> intervalOf(Expr index, ArrayRef<Size> loopSizes);
bool isProvablyBelow(Expr index, const Size &limit, ArrayRef<Size> loopSizes);

/// All that `roots` are computed from, operands first.
SmallVector<Expr> subexpressions(ArrayRef<Expr> roots);

bool dividesIntegers(OperationName name);

/// Emits an `Apply` node on `operands`, with a result of `type`.
Value emitApply(OpBuilder &builder, Expr apply, ValueRange operands, Type type);

class ExprPool {
public:
  explicit ExprPool(MLIRContext *context) : builder(context) {}

  MLIRContext *getContext() { return builder.getContext(); }

  Expr loop(unsigned number);
  Expr index(const LinearForm &form);
  Expr index(const Size &size);
  Expr integer(int64_t value) { return index(LinearForm(value)); }
  /// `a + factor * b`, on indices.
  Expr add(Expr a, Expr b, int64_t factor = 1);
  Expr multiply(Expr a, Expr b);
  Expr affine(AffineExpr expr, ArrayRef<Expr> dims, ArrayRef<Expr> symbols = {});
  Expr constant(TypedAttr value);
  Expr zero(Type type) { return constant(builder.getZeroAttr(type)); }
  Expr outer(Value value);
  Expr read(Value array, ArrayRef<Expr> indices, Bounds bounds = Bounds::Trusted,
            LocationAttr loc = {});
  /// Takes the name, attributes and location of `op`.
  Expr apply(Operation *op, ArrayRef<Expr> operands);
  Expr apply(StringRef name, Type type, ArrayRef<Expr> operands, LocationAttr loc = {},
             ArrayRef<NamedAttribute> attributes = {});
  /// Like `apply`, for an op whose result has the type of its last operand.
  template <typename OpType>
  Expr apply(ArrayRef<Expr> operands, LocationAttr loc = {}) {
    return apply(OpType::getOperationName(), operands.back()->type, operands, loc);
  }
  /// `0 <= index < limit`
  Expr isBelow(Expr index, Expr limit);

  /// Rebuilds `roots` in place from the leaves up. `visit` sees each node once its operands are
  /// rebuilt, and returns it or its replacement.
  void rewrite(MutableArrayRef<Expr> roots, function_ref<Expr(Expr)> visit);
  /// Puts each value of `replacements` in the place of its key, which may lie within another key.
  void replace(MutableArrayRef<Expr> roots, const DenseMap<Expr, Expr> &replacements);
  /// Puts `loops[i]` in the place of loop `i`.
  void substitute(MutableArrayRef<Expr> roots, ArrayRef<Expr> loops);

private:
  Expr intern(ExprNode node);
  Expr withOperands(Expr expr, ArrayRef<Expr> operands);
  Expr simplifyAndIntern(ExprNode apply);
  Expr simplify(const ExprNode &apply);
  Expr foldConstants(const ExprNode &apply);

  struct ByContents : llvm::DenseMapInfo<Expr> {
    static unsigned getHashValue(Expr expr);
    static bool isEqual(Expr a, Expr b);
  };

  Builder builder;
  std::deque<ExprNode> nodes;
  llvm::DenseSet<Expr, ByContents> interned;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_MODEL_EXPR_H
