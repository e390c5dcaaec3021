// Stand-ins for two dialects that we do not link, so that their ops can be read and written.

#include "AD/Import/ForeignDialects.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/OpImplementation.h"

using namespace mlir;

/// What follows the name of an attribute: `(1)`, `(true)` or `= [0, 1]`.
static ParseResult parseValue(OpAsmParser &parser, Attribute &value) {
  if (failed(parser.parseOptionalEqual()))
    return failure(parser.parseLParen() || parser.parseAttribute(value) || parser.parseRParen());
  value = DenseI64ArrayAttr::parse(parser, Type());
  return success(value != nullptr);
}

static ParseResult parseOperands(OpAsmParser &parser, OperationState &state) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(parser.parseLParen() || parser.parseOperandList(operands) ||
                 parser.parseColonTypeList(types) || parser.parseRParen() ||
                 parser.resolveOperands(operands, types, location, state.operands));
}

/// Attributes, `ins(...)`, `outs(...)`, a region, and the types of the results.
static ParseResult parseStructuredOp(OpAsmParser &parser, OperationState &state) {
  if (parser.parseOptionalAttrDict(state.attributes))
    return failure();
  for (StringRef keyword; keyword != "outs";) {
    if (parser.parseKeyword(&keyword))
      return failure();
    bool hasOperands = keyword == "ins" || keyword == "outs";
    Attribute value;
    if (hasOperands ? parseOperands(parser, state) : parseValue(parser, value))
      return failure();
    if (value)
      state.addAttribute(keyword, value);
  }
  if (parser.parseRegion(*state.addRegion()))
    return failure();
  return succeeded(parser.parseOptionalArrow()) ? parser.parseTypeList(state.types)
                                                : ParseResult::success();
}

static ParseResult parseYield(OpAsmParser &parser, OperationState &state) {
  SMLoc location = parser.getCurrentLocation();
  SmallVector<OpAsmParser::UnresolvedOperand> operands;
  SmallVector<Type> types;
  return failure(parser.parseOperandList(operands) || parser.parseOptionalColonTypeList(types) ||
                 parser.resolveOperands(operands, types, location, state.operands));
}

namespace {

struct StandIn : Dialect {
  StandIn(StringRef name, MLIRContext *context, TypeID id) : Dialect(name, context, id) {
    allowUnknownOperations();
  }

  std::optional<ParseOpHook> getParseOperationHook(StringRef name) const override {
    name = name.split('.').second;
    if (name == "scan" || name == "scatter" || name == "sort")
      return ParseOpHook(parseStructuredOp);
    return name == "yield" ? std::optional(ParseOpHook(parseYield)) : std::nullopt;
  }
};

struct TorchStandIn : StandIn {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(TorchStandIn)
  explicit TorchStandIn(MLIRContext *context)
      : StandIn(getDialectNamespace(), context, TypeID::get<TorchStandIn>()) {}
  static StringRef getDialectNamespace() { return "tm_tensor"; }
};

struct IreeStandIn : StandIn {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(IreeStandIn)
  explicit IreeStandIn(MLIRContext *context)
      : StandIn(getDialectNamespace(), context, TypeID::get<IreeStandIn>()) {}
  static StringRef getDialectNamespace() { return "iree_linalg_ext"; }
};

} // namespace

void ad::registerForeignDialects(DialectRegistry &registry) {
  registry.insert<TorchStandIn, IreeStandIn>();
}
