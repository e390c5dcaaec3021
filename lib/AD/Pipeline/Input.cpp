#include "AD/Pipeline/Input.h"

#include "AD/Import/ForeignDialects.h"
#include "AD/Pipeline.h"
#include "AD/Pipeline/Help.h"

#include "mlir/Bytecode/BytecodeReader.h"
#include "mlir/Support/FileUtilities.h"
#include "mlir/Tools/mlir-opt/MlirOptMain.h"
#include "llvm/Support/ConvertUTF.h"
#include "llvm/Support/InitLLVM.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/ToolOutputFile.h"

using namespace mlir;

constexpr int kMaxBrackets = 1000;

/// The position of the first bracket that is too deep, outside strings and comments.
static size_t findDeepBracket(StringRef text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
    case '"':
      // Strings hold a model's weights, so this skips most of a large file.
      do
        at = std::min(text.find('"', at + 1), text.size());
      while (at < text.size() && (at - text.find_last_not_of('\\', at)) % 2 == 0);
      break;
    case '/':
      if (text.substr(at).starts_with("//"))
        at = std::min(text.find_first_of("\r\n", at), text.size());
      break;
    case '(':
    case '[':
    case '{':
      if (++depth > kMaxBrackets)
        return at;
      break;
    case ')':
    case ']':
    case '}':
      depth = std::max(depth - 1, 0);
      break;
    default:
      break;
    }
  }
  return StringRef::npos;
}

llvm::Expected<StringRef> ad::prepareInput(StringRef contents, StringRef fileName) {
  if (isBytecode(llvm::MemoryBufferRef(contents, fileName)))
    return contents;
  auto refuse = [&](size_t position, const Twine &reason) {
    return llvm::createStringError(fileName + ":" +
                                   Twine(contents.take_front(position).count('\n') + 1) +
                                   ": error: " + reason);
  };
  if (llvm::hasUTF16ByteOrderMark({contents.data(), contents.size()}))
    return refuse(0, "the file is UTF-16; save it as UTF-8");
  contents.consume_front("\xEF\xBB\xBF");
  if (size_t position = findDeepBracket(contents); position != StringRef::npos)
    return refuse(position, "brackets nest more than " + Twine(kMaxBrackets) +
                                " deep here, which is the limit");
  return contents;
}

int ad::runOptTool(int argc, char **argv, DialectRegistry &registry) {
  registerDifferentiation(registry);
  registerCodegen(registry);
  registerForeignDialects(registry);
  registerPasses();
  if (llvm::any_of(ArrayRef(argv, argc).drop_front(), [](StringRef argument) {
        return argument == "--help" || argument == "-help" || argument == "-h";
      })) {
    printHelp();
    return EXIT_SUCCESS;
  }
  llvm::cl::SetVersionPrinter(printVersion);
  auto [inputName, outputName] =
      registerAndParseCLIOptions(argc, argv, "Automatic differentiation for MLIR\n", registry);
  MlirOptMainConfig config = MlirOptMainConfig::createFromCLOptions();
  if (config.shouldShowDialects() || config.shouldListPasses())
    return asMainReturnCode(MlirOptMain(argc, argv, inputName, outputName, registry));

  llvm::InitLLVM crashHandlers(argc, argv);
  auto fail = [](const Twine &message) {
    llvm::errs() << message << '\n';
    return EXIT_FAILURE;
  };
  std::string error;
  std::unique_ptr<llvm::MemoryBuffer> file = openInputFile(inputName, &error);
  if (!file)
    return fail(error);
  StringRef name = file->getBufferIdentifier();
  llvm::Expected<StringRef> input = prepareInput(file->getBuffer(), name);
  if (!input)
    return fail(toString(input.takeError()));
  std::unique_ptr<llvm::ToolOutputFile> output = openOutputFile(outputName, &error);
  if (!output)
    return fail(error);
  if (failed(MlirOptMain(output->os(), llvm::MemoryBuffer::getMemBuffer(*input, name), registry,
                         config)))
    return EXIT_FAILURE;
  output->keep();
  return EXIT_SUCCESS;
}
