#include "Graphviz.h"

#include "Emit/Kernel.h"

#include "llvm/Support/GraphWriter.h"

namespace mlir::ad::codegen {
namespace {

/// Draws kernels, and ops on tensors. An op with regions is a box around its own.
class Drawing {
public:
  explicit Drawing(raw_ostream &stream) : stream(stream) {}

  void draw(Block &block) {
    for (BlockArgument argument : block.getArguments())
      if (isa<TensorType>(argument.getType()))
        sources[argument] =
            addNode("argument " + std::to_string(argument.getArgNumber()), "ellipse");
    for (Operation &op : block)
      draw(&op);
  }

private:
  int addNode(const std::string &label, StringRef shape) {
    stream << "  n" << nodes << " [shape=" << shape << ", label=\""
           << llvm::DOT::EscapeString(label) << "\"];\n";
    return nodes++;
  }

  static std::string describeKernel(Operation *launch) {
    llvm::SetVector<StringRef> names;
    launch->walk([&](Operation *op) {
      if (op->getNumOperands() > 0 && op->hasTrait<OpTrait::Elementwise>() &&
          isa<FloatType>(op->getResult(0).getType()))
        names.insert(op->getName().stripDialect());
    });
    return "kernel " + describeLocation(launch->getLoc()) + "\n" + llvm::join(names, " ");
  }

  void draw(Operation *op) {
    bool isKernel = codegen::isKernel(op), isBox = !isKernel && op->getNumRegions() > 0;
    auto isDrawn = [&](Value value) { return sources.contains(value); };
    if (!isKernel && !isBox && llvm::none_of(op->getOperands(), isDrawn))
      return;
    if (isBox)
      stream << "  subgraph cluster" << nodes << " {\n";
    int node = addNode(isKernel ? describeKernel(op) : op->getName().getStringRef().str(),
                       isKernel ? "box" : "plain");
    if (isBox) {
      for (Region &region : op->getRegions())
        llvm::for_each(region, [&](Block &block) { draw(block); });
      stream << "  }\n";
    }
    for (Value operand : llvm::make_filter_range(op->getOperands(), isDrawn))
      stream << "  n" << sources[operand] << " -> n" << node << " [label=\""
             << llvm::DOT::EscapeString(nameOf(operand.getType())) << "\"];\n";
    for (Value result : op->getResults())
      sources[result] = node;
  }

  raw_ostream &stream;
  DenseMap<Value, int> sources;
  int nodes = 0;
};

} // namespace

std::string drawKernels(ModuleOp module) {
  std::string text = "digraph kernels {\n";
  llvm::raw_string_ostream stream(text);
  Drawing(stream).draw(*module.getBody());
  return text + "}\n";
}

} // namespace mlir::ad::codegen
