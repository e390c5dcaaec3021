#include "Header.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringSet.h"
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

/// The words of C and C++, and those that a wrapper uses itself.
constexpr StringLiteral reservedWords =
    "alignas alignof and and_eq asm auto bitand bitor bool break case catch char class co_await "
    "co_return co_yield compl concept const const_cast consteval constexpr constinit continue "
    "decltype default defined delete do double dynamic_cast else enum explicit export extern false "
    "float for friend goto if inline int long mutable namespace new noexcept not not_eq nullptr "
    "operator or or_eq private protected public register reinterpret_cast requires restrict return "
    "short signed sizeof static static_assert static_cast struct switch template this thread_local "
    "throw true try typedef typeid typename typeof typeof_unqual union unsigned using virtual void "
    "volatile while xor xor_eq "
    "AD_OK AdArray AdSession AdStatus NULL adCall arguments free results session status";

bool isIdentifierCharacter(char c) { return llvm::isAlnum(c) || c == '_'; }

class Wrapper {
public:
  explicit Wrapper(func::FuncOp function) : function(function) {
    taken.insert_range(llvm::split(reservedWords, ' '));
    taken.insert(symbolFor(function.getName()));
    for (BlockArgument argument : function.getArguments())
      addArgument(argument.getType(), chooseName(argument));
    for (Type type : function.getResultTypes())
      addResult(type);
  }

  void print(raw_ostream &stream) {
    // C has no empty array.
    for (SmallVector<std::string> *arrays : {&arguments, &results})
      if (arrays->empty())
        arrays->push_back("{NULL, NULL}");
    stream << "\nint64_t " << symbolFor(function.getName())
           << "(AdContext *, const AdArray *, AdArray *);\n";
    // A name such as I or N may be a macro in the program.
    for (const std::string &name : chosen)
      stream << llvm::formatv("#pragma push_macro(\"{0}\")\n#undef {0}\n", name);
    stream << "/* " << function.getFunctionType() << " */\n"
           << "static inline AdStatus ad_" << function.getName() << "("
           << llvm::join(parameters, ",\n    ") << ") {\n"
           << before << "  AdArray arguments[] = {" << llvm::join(arguments, ", ") << "};\n"
           << "  AdArray results[] = {" << llvm::join(results, ", ") << "};\n"
           << "  AdStatus status = adCall(session, " << symbolFor(function.getName())
           << ", arguments, results);\n"
           << after << "  return status;\n}\n";
    for (const std::string &name : chosen)
      stream << llvm::formatv("#pragma pop_macro(\"{0}\")\n", name);
  }

private:
  /// The first of `name`, `name_`, ... that is still free.
  std::string declare(std::string name) {
    while (StringRef(name).ends_with("_t") || !taken.insert(name).second)
      name += '_';
    return name;
  }

  /// The name that the argument's location has, if C can spell it.
  std::string chooseName(BlockArgument argument) {
    auto named = dyn_cast<NameLoc>(argument.getLoc());
    StringRef name = named ? named.getName().getValue().ltrim('_') : "";
    if (name.empty() || llvm::isDigit(name[0]) || !llvm::all_of(name, isIdentifierCharacter))
      return declare("argument" + std::to_string(argument.getArgNumber()));
    return chosen.emplace_back(declare(name.str()));
  }

  void addArgument(Type type, const std::string &name) {
    bool isNumber = type.isIntOrIndexOrFloat();
    parameters.push_back(
        llvm::formatv(isNumber ? "{0} {1}" : "const {0} *{1}", cTypeOf(type), name));
    if (!isDynamic(type))
      return arguments.push_back(
          llvm::formatv("{{(void *){0}{1}, NULL}", isNumber ? "&" : "", name));
    SmallVector<std::string> sizes;
    for (auto [dim, size] : llvm::enumerate(cast<ShapedType>(type).getShape())) {
      sizes.push_back(ShapedType::isDynamic(size) ? declare(name + "_size" + std::to_string(dim))
                                                  : std::to_string(size));
      if (ShapedType::isDynamic(size))
        parameters.push_back("int64_t " + sizes.back());
    }
    std::string shape = declare(name + "_sizes");
    before += llvm::formatv("  int64_t {0}[] = {{{1}};\n", shape, llvm::join(sizes, ", "));
    arguments.push_back(llvm::formatv("{{(void *){0}, {1}}", name, shape));
  }

  void addResult(Type type) {
    size_t position = results.size();
    std::string name = declare("result" + std::to_string(position));
    if (!isDynamic(type)) {
      parameters.push_back(llvm::formatv("{0} *{1}", cTypeOf(type), name));
      return results.push_back(llvm::formatv("{{{0}, NULL}", name));
    }
    std::string shape = declare(name + "_sizes");
    parameters.push_back(llvm::formatv("{0} **{1}, int64_t {2}[{3}]", cTypeOf(type), name, shape,
                                       cast<ShapedType>(type).getRank()));
    results.push_back(llvm::formatv("{{NULL, {0}}", shape));
    after += llvm::formatv("  if (status == AD_OK)\n    *{0} = ({1} *)results[{2}].data;\n"
                           "  else\n    free(results[{2}].data);\n",
                           name, cTypeOf(type), position);
  }

  func::FuncOp function;
  llvm::StringSet<> taken;
  SmallVector<std::string> parameters{"AdSession *session"}, arguments, results, chosen;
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
    if (!llvm::all_of(function.getName(), isIdentifierCharacter))
      return function.emitError(
          "a name in C has only letters, digits and '_'; rename this function, or make it private");
    Wrapper(function).print(stream);
  }
  stream << "\n#ifdef __cplusplus\n}\n#endif\n";
  return text;
}

} // namespace mlir::ad
