#include "AD/IR/ADOps.h"

#include "mlir/Bytecode/BytecodeImplementation.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Transforms/InliningUtils.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace mlir::ad;

#include "AD/IR/ADDialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "AD/IR/ADTypes.cpp.inc"

namespace {

struct Inliner : DialectInlinerInterface {
  using DialectInlinerInterface::DialectInlinerInterface;
  bool isLegalToInline(Operation *, Region *, bool, IRMapping &) const final { return true; }
  bool isLegalToInline(Region *, Region *, bool, IRMapping &) const final { return true; }
};

/// Stored IR carries the version that wrote it. Raise it when an op or a type changes, and
/// upgrade older IR in `upgradeFromVersion`.
struct Bytecode : BytecodeDialectInterface {
  explicit Bytecode(Dialect *dialect) : BytecodeDialectInterface(dialect) {}
  static constexpr uint64_t kVersion = 1;

  void writeVersion(DialectBytecodeWriter &writer) const final { writer.writeVarInt(kVersion); }

  std::unique_ptr<DialectVersion> readVersion(DialectBytecodeReader &reader) const final {
    uint64_t version = 0;
    if (failed(reader.readVarInt(version)))
      return nullptr;
    if (version > kVersion) {
      reader.emitError() << "this file holds version " << version
                         << " of the 'ad' dialect, and this release reads up to " << kVersion;
      return nullptr;
    }
    return std::make_unique<DialectVersion>();
  }
};

} // namespace

void ADDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "AD/IR/ADOps.cpp.inc"
      >();
  addTypes<
#define GET_TYPEDEF_LIST
#include "AD/IR/ADTypes.cpp.inc"
      >();
  addInterfaces<Inliner, Bytecode>();
}

LogicalResult ADDialect::verifyOperationAttribute(Operation *op, NamedAttribute attribute) {
  if (attribute.getName() == kCheckpointAttrName) {
    auto growth = dyn_cast<StringAttr>(attribute.getValue());
    if (op->getName().getStringRef() != "scf.for" || !growth ||
        (growth != "sqrt" && growth != "log"))
      return op->emitError() << R"('ad.checkpoint' must be "sqrt" or "log", on an 'scf.for')";
    return success();
  }
  if (attribute.getName() == kHostAttrName) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function || !function.isExternal() || !isa<IntegerAttr>(attribute.getValue()))
      return op->emitError() << "'ad.host' must be an integer, on a function without a body";
    return success();
  }
  if (attribute.getName() == kPureAttrName) {
    auto function = dyn_cast<FunctionOpInterface>(op);
    if (!function || !function.isExternal() || !isa<UnitAttr>(attribute.getValue()))
      return op->emitError() << "'ad.pure' takes no value, and goes on a function without a body";
    return success();
  }
  if (attribute.getName() == kExactZeroAttrName) {
    if (!isa<ScaleOp>(op) || !isa<UnitAttr>(attribute.getValue()))
      return op->emitError() << "'ad.exact_zero' takes no value, and goes on an 'ad.scale'";
    return success();
  }
  if (attribute.getName() == kReordersSumsAttrName) {
    if (op->getName().getStringRef() != "scf.for" || !isa<UnitAttr>(attribute.getValue()))
      return op->emitError() << "'ad.reorders_sums' takes no value, and goes on an 'scf.for'";
    return success();
  }
  return op->emitError() << "the 'ad' dialect has no attribute " << attribute.getName();
}
