#include "Compiler.h"

#include "Marks.h"

#include "AD/Codegen/Passes.h"
#include "AD/IR/ADOps.h"
#include "AD/Import/ForeignDialects.h"
#include "AD/Jacobians/Kinks.h"
#include "AD/Jacobians/Sparsity.h"
#include "AD/Pipeline/Input.h"
#include "AD/Runtime/AheadOfTime.h"
#include "AD/Upstream/Canonicalizer.h"

#include "mlir/Bytecode/BytecodeWriter.h"
#include "mlir/Dialect/Affine/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Func/Extensions/InlinerExtension.h"
#include "mlir/Dialect/Linalg/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/MLProgram/IR/MLProgram.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/ValueBoundsOpInterfaceImpl.h"
#include "mlir/IR/AttrTypeSubElements.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Interfaces/ValueBoundsOpInterface.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Transforms/Passes.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using namespace mlir::ad;
using namespace mlir::ad::python;

namespace {

/// Making a context takes longer than differentiating a small kernel, but a context never frees
/// an attribute. So one serves this many small modules.
constexpr int64_t usesPerContext = 64;
constexpr size_t largestSmallModule = 1 << 16;

std::shared_ptr<MLIRContext> makeContext() {
  DialectRegistry registry;
  registerDifferentiation(registry);
  registerCodegen(registry);
  registerForeignDialects(registry);
  registry.insert<ml_program::MLProgramDialect>();
  func::registerInlinerExtension(registry);
  affine::registerValueBoundsOpInterfaceExternalModels(registry);
  arith::registerValueBoundsOpInterfaceExternalModels(registry);
  linalg::registerValueBoundsOpInterfaceExternalModels(registry);
  scf::registerValueBoundsOpInterfaceExternalModels(registry);
  tensor::registerValueBoundsOpInterfaceExternalModels(registry);
  // A thread pool would not survive `fork`.
  auto context = std::make_shared<MLIRContext>(registry, MLIRContext::Threading::DISABLED);
  context->printOpOnDiagnostic(false);
  return context;
}

std::shared_ptr<MLIRContext> getContext(size_t sourceBytes) {
  if (sourceBytes > largestSmallModule)
    return makeContext();
  thread_local std::shared_ptr<MLIRContext> shared;
  thread_local int64_t uses = 0;
  if (uses++ % usesPerContext == 0)
    shared = makeContext();
  return shared;
}

/// Lines of Python have no column. The result is empty if the place is unknown.
std::string describeLocation(Location location) {
  std::string text;
  if (auto place = location->findInstanceOf<FileLineColLoc>()) {
    text = (place.getFilename().getValue() + ":" + Twine(place.getLine())).str();
    if (place.getColumn())
      text += ":" + std::to_string(place.getColumn());
  }
  return text;
}

/// One module in the making, with the diagnostics so far.
class Job {
public:
  explicit Job(size_t sourceBytes)
      : context(getContext(sourceBytes)),
        handler(context.get(), [this](Diagnostic &diagnostic) { record(diagnostic); }),
        module(ModuleOp::create(UnknownLoc::get(context.get()))) {}

  /// Leaves the module with the entry function and what it reaches.
  explicit Job(const Source &source) : Job(totalBytes(source)) {
    warn = source.warn;
    parse(source.text, "<traced>");
    for (const std::string &library : source.libraries)
      parse(library, "<library>");
    // Libraries may declare the same function. The traced text comes first, and so numbers the
    // host's.
    DenseSet<std::pair<StringAttr, Type>> declared;
    for (auto function : llvm::make_early_inc_range(module->getOps<func::FuncOp>()))
      if (function.isExternal() &&
          !declared.insert({function.getNameAttr(), function.getFunctionType()}).second)
        function.erase();
    check(verify(*module));
    if (applyMarks(*module) || !source.libraries.empty())
      run([](PassManager &manager) { manager.addPass(createSymbolDCEPass()); });
  }

  /// Adds the ops of `contents` to the module.
  void parse(StringRef contents, StringRef name) {
    // Resources in bytecode are read in place, and may ask for this alignment.
    auto buffer =
        llvm::WritableMemoryBuffer::getNewUninitMemBuffer(contents.size(), name, llvm::Align(64));
    if (!buffer)
      throw std::bad_alloc();
    llvm::copy(contents, buffer->getBufferStart());
    llvm::SourceMgr sources;
    sources.AddNewSourceBuffer(std::move(buffer), SMLoc());
    Block block;
    check(parseSourceFile(sources, &block, ParserConfig(context.get(), false)));
    auto nested = llvm::hasSingleElement(block) ? dyn_cast<ModuleOp>(block.front()) : ModuleOp();
    Block *parsed = nested && nested.getBodyRegion().hasOneBlock() ? nested.getBody() : &block;
    module->getBody()->getOperations().splice(module->getBody()->end(), parsed->getOperations());
  }

  void run(function_ref<void(PassManager &)> addPasses) {
    PassManager manager(context.get());
    addPasses(manager);
    check(manager.run(*module));
  }

  void differentiate(const DifferentiateOptions &options) {
    run([&](PassManager &manager) { buildDifferentiatePipeline(manager, options); });
  }

  std::string writeBytecode() {
    std::string bytecode;
    llvm::raw_string_ostream stream(bytecode);
    check(writeBytecodeToFile(*module, stream));
    return bytecode;
  }

  void check(LogicalResult result) {
    if (failed(result) || !messages.empty())
      throw CompileError(StringRef(messages).rtrim().str());
    for (const std::string &warning : std::exchange(warnings, {}))
      if (warn)
        warn(warning);
  }

private:
  static size_t totalBytes(const Source &source) {
    size_t bytes = source.text.size();
    for (const std::string &library : source.libraries)
      bytes += library.size();
    return bytes;
  }

  void record(Diagnostic &diagnostic) {
    if (diagnostic.getSeverity() == DiagnosticSeverity::Error)
      messages += describe(diagnostic, "error") + '\n';
    else if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
      warnings.push_back(describe(diagnostic, "warning"));
  }

  static std::string describe(Diagnostic &diagnostic, StringRef severity) {
    std::string text = describeLocation(diagnostic.getLocation());
    text += (text.empty() ? "" : ": ") + severity.str() + ": " + diagnostic.str();
    for (Diagnostic &note : diagnostic.getNotes())
      text += '\n' + describe(note, "note");
    return text;
  }

  std::string messages;
  std::vector<std::string> warnings;
  std::function<void(const std::string &)> warn;
  std::shared_ptr<MLIRContext> context;
  ScopedDiagnosticHandler handler;

public:
  OwningOpRef<ModuleOp> module;
};

TypeDescription describeType(Type type) {
  TypeDescription description;
  if (auto tensor = dyn_cast<RankedTensorType>(type); tensor && !tensor.getEncoding()) {
    type = tensor.getElementType();
    description.second.emplace();
    for (int64_t size : tensor.getShape())
      description.second->push_back(ShapedType::isDynamic(size) ? -1 : size);
  }
  llvm::raw_string_ostream(description.first) << type;
  return description;
}

FunctionDescription describe(func::FuncOp function) {
  FunctionDescription description{function.getName().str(), {}, {}};
  llvm::transform(function.getArgumentTypes(), std::back_inserter(description.arguments),
                  describeType);
  llvm::transform(function.getResultTypes(), std::back_inserter(description.results), describeType);
  return description;
}

func::FuncOp findEntry(const Job &job, StringRef name) {
  auto function = job.module.get().lookupSymbol<func::FuncOp>(name);
  if (!function || function.isExternal())
    throw CompileError(("the module does not define @" + name).str());
  return function;
}

Compiled compileEntry(Job &job, const Source &source) {
  // Compiled code passes a vector, which only a residual can be, as an array.
  func::FuncOp entry = findEntry(job, source.entry);
  FunctionDescription function = describe(entry);
  for (auto [type, description] : llvm::zip_equal(entry.getResultTypes(), function.results))
    if (auto vector = dyn_cast<VectorType>(type))
      description = describeType(RankedTensorType::get(vector.getShape(), vector.getElementType()));
  std::shared_ptr<Executable> executable =
      Executable::compile(std::move(job.module), source.entry, source.codegen);
  job.check(success(executable != nullptr));
  return {std::move(executable), std::move(function)};
}

Library makeLibrary(Job &job, const std::string &suffix) {
  std::vector<FunctionDescription> functions;
  DenseMap<Attribute, FlatSymbolRefAttr> renamed;
  for (auto symbol : job.module->getOps<SymbolOpInterface>()) {
    auto function = dyn_cast<func::FuncOp>(*symbol);
    if (function && function.isExternal())
      continue;
    if (function)
      functions.push_back(describe(function));
    auto reference = FlatSymbolRefAttr::get(symbol.getNameAttr());
    symbol.setName(StringAttr::get(symbol.getContext(), symbol.getName() + suffix));
    symbol.setPrivate();
    renamed[reference] = FlatSymbolRefAttr::get(symbol.getNameAttr());
  }
  // Types name functions too, and a symbol table does not look there.
  AttrTypeReplacer replacer;
  replacer.addReplacement([&](FlatSymbolRefAttr reference) -> std::optional<Attribute> {
    return renamed.lookup_or(reference, reference);
  });
  replacer.recursivelyReplaceElementsIn(*job.module, /*replaceAttrs=*/true, /*replaceLocs=*/false,
                                        /*replaceTypes=*/true);

  return {job.writeBytecode(), std::move(functions)};
}

} // namespace

Compiled Source::compile() const {
  Job job(*this);
  job.differentiate(differentiation);
  return compileEntry(job, *this);
}

Compiled Source::compileDependence(const std::vector<int64_t> &linear,
                                   const std::vector<int64_t> &unknown) const {
  Job job(*this);
  DifferentiateOptions options = differentiation;
  options.avoidsNaN = true;
  job.differentiate(options);
  job.check(convertToDependence(findEntry(job, entry), linear, unknown));
  job.check(verify(*job.module));
  return compileEntry(job, *this);
}

std::pair<Library, std::vector<KinkDescription>>
Source::exposeKinks(const std::vector<int64_t> &wrt, const std::string &suffix) const {
  Job job(*this);
  FailureOr<SmallVector<KinkSite>> sites = ad::exposeKinks(findEntry(job, entry), wrt);
  job.check(sites);
  job.check(verify(*job.module));
  std::vector<KinkDescription> descriptions;
  for (const KinkSite &site : *sites)
    descriptions.push_back(
        {site.kind.str(), describeLocation(site.location), {site.shape.begin(), site.shape.end()}});
  return {makeLibrary(job, suffix), std::move(descriptions)};
}

std::pair<bool, bool> Source::findSingularities(const std::vector<int64_t> &varied) const {
  Job job(*this);
  bool hasRule = false, hasKink = false;
  job.module->walk([&](Operation *op) {
    hasRule |= isa<CustomJvpOp, CustomVjpOp, CustomPartialsOp>(op);
    hasKink |= isa<math::AbsFOp, math::CopySignOp>(op);
  });
  DifferentiateOptions options = differentiation;
  options.avoidsNaN = true;
  if (!hasRule)
    job.differentiate(options);
  return {hasRule || mayMeetPole(findEntry(job, entry), varied), hasKink};
}

void Source::save(const std::string &path, const std::string &triple) const {
  Job job(*this);
  for (auto function : job.module->getOps<func::FuncOp>())
    if (function.getName() != entry)
      function.setPrivate();
  job.differentiate(differentiation);
  CodegenOptions options = codegen;
  options.triple = triple;
  job.check(compileToFile(std::move(job.module), path, options));
}

std::string Source::writeBytecode() const { return Job(*this).writeBytecode(); }

std::string Source::printIR(bool differentiated) const {
  Job job(*this);
  if (differentiated)
    job.differentiate(differentiation);
  std::string printed;
  llvm::raw_string_ostream stream(printed);
  job.module->print(stream, OpPrintingFlags().enableDebugInfo().useLocalScope());
  return printed;
}

std::string Source::printStage(Stage stage) const {
  Job job(*this);
  job.differentiate(differentiation);
  FailureOr<std::string> printed = ad::printStage(std::move(job.module), entry, stage, codegen);
  job.check(printed);
  return *printed;
}

std::vector<std::vector<int64_t>> Source::inferResultShapes() const {
  Job job(*this);
  job.run([](PassManager &manager) {
    // Sizes that disagree can make the folded IR invalid. The call itself reports them.
    manager.enableVerifier(false);
    manager.addPass(createInlinerPass({}, [](OpPassManager &) {}));
    manager.addPass(createConvertElementwiseToLinalgPass());
    manager.addPass(createSoundCanonicalizerPass());
  });
  std::vector<std::vector<int64_t>> shapes;
  for (Value result : findEntry(job, entry).back().getTerminator()->getOperands()) {
    std::vector<int64_t> &shape = shapes.emplace_back();
    for (int64_t axis = 0; axis < cast<RankedTensorType>(result.getType()).getRank(); ++axis) {
      FailureOr<int64_t> size =
          ValueBoundsConstraintSet::computeConstantBound(presburger::BoundType::EQ, {result, axis});
      shape.push_back(std::max<int64_t>(size.value_or(-1), -1));
    }
  }
  return shapes;
}

Library python::loadLibrary(const std::string &contents, const std::string &fileName,
                            const std::string &suffix) {
  llvm::Expected<StringRef> input = prepareInput(contents, fileName);
  if (!input)
    throw CompileError(toString(input.takeError()));
  Job job(contents.size());
  job.parse(*input, fileName);
  job.check(verify(*job.module));
  for (auto function : job.module->getOps<func::FuncOp>())
    if (function->hasAttr("ad.host"))
      job.check(function.emitError("the attribute 'ad.host' is for traced code only"));
  return makeLibrary(job, suffix);
}
