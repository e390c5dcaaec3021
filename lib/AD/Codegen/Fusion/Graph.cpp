#include "Fusion/Graph.h"

#include "IR/KernelOps.h"

#include "mlir/Transforms/RegionUtils.h"

namespace mlir::ad::codegen {

/// Bounds the search for a cycle, so that planning stays linear in huge programs.
constexpr size_t maxVisitedNodes = 1000;

Graph::Graph(NestProgram &program, Block &block) : block(block) {
  DenseMap<Operation *, unsigned> nodeOfOp;
  DenseMap<Value, SmallVector<unsigned, 2>> readers;
  std::optional<unsigned> lastEffect;
  for (Operation &op : block.without_terminator()) {
    Nest *nest = program.nestAt(&op);
    unsigned node = nest ? nodeOf.try_emplace(nest, nodes.size()).first->second : nodes.size();
    if (node == nodes.size()) {
      nodes.emplace_back().rank = node;
      llvm::SetVector<Value> used(op.operand_begin(), op.operand_end());
      if (nest) {
        nodes[node].nests.push_back(nest);
        used.insert_range(program.valuesUsedBy(*nest));
      }
      getUsedValuesDefinedAbove(op.getRegions(), used);
      for (Value value : used) {
        if (auto found = nodeOfOp.find(value.getDefiningOp()); found != nodeOfOp.end())
          addEdge(found->second, node);
        if (isa<TensorType>(value.getType()))
          readers[value].push_back(node);
      }
      // Nothing may run before a check that it relies on.
      if (lastEffect)
        addEdge(*lastEffect, node);
      if (!nest && !isMemoryEffectFree(&op))
        lastEffect = node;
    }
    nodes[node].ops.push_back(&op);
    nodeOfOp[&op] = node;
    // An update reads its tensor too, so a second update of that tensor must follow the first.
    for (Value tensor : program.updatedBy(&op))
      for (unsigned reader : std::exchange(readers[tensor], {node}))
        addEdge(reader, node);
  }
}

void Graph::addEdge(unsigned from, unsigned to) {
  if (from == to)
    return;
  nodes[from].successors.insert(to);
  nodes[to].predecessors.insert(from);
}

std::optional<SmallVector<unsigned>> Graph::between(unsigned from, unsigned to) const {
  bool forward = nodes[from].rank < nodes[to].rank;
  llvm::SetVector<unsigned> found;
  found.insert(from);
  for (size_t next = 0; next < found.size(); ++next) {
    const Node &node = nodes[found[next]];
    for (unsigned neighbour : forward ? node.successors : node.predecessors) {
      if ((neighbour == to && next > 0) || found.size() > maxVisitedNodes)
        return std::nullopt;
      // A node without ops has been joined into another.
      if (neighbour != to && !nodes[neighbour].ops.empty() &&
          (nodes[neighbour].rank < nodes[to].rank) == forward)
        found.insert(neighbour);
    }
  }
  SmallVector<unsigned> inside(found.getArrayRef().drop_front());
  llvm::sort(inside, [&](unsigned a, unsigned b) { return nodes[a].rank < nodes[b].rank; });
  return inside;
}

LogicalResult Graph::join(Nest *a, Nest *b) {
  unsigned first = nodeOf[a], second = nodeOf[b];
  if (nodes[first].rank > nodes[second].rank)
    std::swap(first, second);
  std::optional<SmallVector<unsigned>> after = between(first, second);
  std::optional<SmallVector<unsigned>> order = after ? between(second, first) : std::nullopt;
  if (!order)
    return failure();
  order->append({first, second});
  llvm::append_range(*order, *after);
  auto ranks = llvm::map_to_vector(*order, [&](unsigned node) { return nodes[node].rank; });
  llvm::sort(ranks);
  for (auto [node, rank] : llvm::zip(*order, ranks))
    nodes[node].rank = rank;

  Node joined = std::exchange(nodes[second], {});
  llvm::append_range(nodes[first].ops, joined.ops);
  llvm::append_range(nodes[first].nests, joined.nests);
  for (Nest *nest : joined.nests)
    nodeOf[nest] = first;
  for (unsigned predecessor : joined.predecessors)
    addEdge(predecessor, first);
  for (unsigned successor : joined.successors)
    addEdge(first, successor);
  return success();
}

void Graph::reorder() {
  SmallVector<const Node *> order(llvm::make_pointer_range(nodes));
  llvm::sort(order, [](const Node *a, const Node *b) { return a->rank < b->rank; });
  for (const Node *node : order)
    for (Operation *op : node->ops)
      op->moveBefore(block.getTerminator());
}

} // namespace mlir::ad::codegen
