#include "Header.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

namespace mlir::ad {
namespace {

constexpr StringLiteral support =
#include "Support.inc"
    ;

constexpr StringLiteral conventions = R"(
/* Arrays are dense and row-major, and a result overlaps nothing else. An argument is followed by
   its dynamic sizes. For a result with a dynamic size, a call that succeeds stores all of its
   sizes, and memory that the caller must `free`. */
)";

/// A complex number is two of these, and a 16-bit float is its bits.
std::string cTypeOf(Type type) {
  Type element = getElementTypeOrSelf(type);
  if (auto complex = dyn_cast<ComplexType>(element))
    element = complex.getElementType();
  if (element.isF32() || element.isF64())
    return element.isF32() ? "float" : "double";
  unsigned bits = element.isIntOrFloat()
                      ? llvm::PowerOf2Ceil(std::max(8U, element.getIntOrFloatBitWidth()))
                      : 64;
  return llvm::formatv("{0}int{1}_t", isa<FloatType>(element) || element.isInteger(1) ? "u" : "",
                       bits);
}

bool isDynamic(Type type) {
  return isa<ShapedType>(type) && !cast<ShapedType>(type).hasStaticShape();
}

class Wrapper {
public:
  void addArgument(Type type) {
    std::string name = "argument" + std::to_string(arguments.size());
    bool isNumber = type.isIntOrIndexOrFloat();
    parameters.push_back(
        llvm::formatv(isNumber ? "{0} {1}" : "const {0} *{1}", cTypeOf(type), name));
    if (!isDynamic(type))
      return arguments.push_back(
          llvm::formatv("{{(void *){0}{1}, NULL}", isNumber ? "&" : "", name));
    SmallVector<std::string> sizes;
    for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(type).getShape())) {
      sizes.push_back(ShapedType::isDynamic(size) ? name + "_size" + std::to_string(dim)
                                                  : std::to_string(size));
      if (ShapedType::isDynamic(size))
        parameters.push_back("int64_t " + sizes.back());
    }
    before += llvm::formatv("  int64_t {0}_sizes[] = {{{1}};\n", name, llvm::join(sizes, ", "));
    arguments.push_back(llvm::formatv("{{(void *){0}, {0}_sizes}", name));
  }

  void addResult(Type type) {
    size_t position = results.size();
    if (!isDynamic(type)) {
      parameters.push_back(llvm::formatv("{0} *result{1}", cTypeOf(type), position));
      return results.push_back(llvm::formatv("{{result{0}, NULL}", position));
    }
    parameters.push_back(llvm::formatv("{0} **result{1}, int64_t result{1}_sizes[{2}]",
                                       cTypeOf(type), position, cast<ShapedType>(type).getRank()));
    results.push_back(llvm::formatv("{{NULL, result{0}_sizes}", position));
    after += llvm::formatv("  if (status == AD_OK)\n    *result{0} = ({1} *)results[{0}].data;\n"
                           "  else\n    free(results[{0}].data);\n",
                           position, cTypeOf(type));
  }

  void print(raw_ostream &stream, func::FuncOp function) {
    // C has no empty array.
    for (SmallVector<std::string> *arrays : {&arguments, &results})
      if (arrays->empty())
        arrays->push_back("{NULL, NULL}");
    stream << "\nint64_t " << symbolFor(function.getName())
           << "(AdContext *, const AdArray *, AdArray *);\n"
           << "/* " << function.getFunctionType() << " */\n"
           << "static inline AdStatus ad_" << function.getName() << "("
           << llvm::join(parameters, ",\n    ") << ") {\n"
           << before << "  AdArray arguments[] = {" << llvm::join(arguments, ", ") << "};\n"
           << "  AdArray results[] = {" << llvm::join(results, ", ") << "};\n"
           << "  AdStatus status = adCall(session, " << symbolFor(function.getName())
           << ", arguments, results);\n"
           << after << "  return status;\n}\n";
  }

private:
  SmallVector<std::string> parameters{"AdSession *session"}, arguments, results;
  std::string before, after;
};

} // namespace

std::string symbolFor(StringRef name) { return "mlir_ad_" + name.str(); }

FailureOr<std::string> writeHeader(ArrayRef<func::FuncOp> functions) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << headerOpening << " Its functions are at the end. */\n#pragma once\n\n"
         << support << "\n#ifdef __cplusplus\nextern \"C\" {\n#endif\n"
         << conventions;
  for (func::FuncOp function : functions) {
    if (!llvm::all_of(function.getName(), [](char c) { return llvm::isAlnum(c) || c == '_'; }))
      return function.emitError(
          "a name in C has only letters, digits and '_'; rename this function, or make it private");
    Wrapper wrapper;
    llvm::for_each(function.getArgumentTypes(), [&](Type type) { wrapper.addArgument(type); });
    llvm::for_each(function.getResultTypes(), [&](Type type) { wrapper.addResult(type); });
    wrapper.print(stream, function);
  }
  stream << "\n#ifdef __cplusplus\n}\n#endif\n";
  return text;
}

} // namespace mlir::ad
