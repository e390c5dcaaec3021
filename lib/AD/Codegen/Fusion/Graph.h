// The dependences among the ops and nests of a block.

#ifndef AD_CODEGEN_FUSION_GRAPH_H
#define AD_CODEGEN_FUSION_GRAPH_H

#include "Fusion/NestProgram.h"

#include "llvm/ADT/SetVector.h"

namespace mlir::ad::codegen {

/// Joins nests into groups that can run as one step, and keeps the steps in a valid order, as in
/// Pearce and Kelly's dynamic topological sort.
class Graph {
public:
  Graph(NestProgram &program, Block &block);

  /// In an order in which they can run. All nests of a group get the same list.
  ArrayRef<Nest *> groupOf(Nest *nest) const { return nodes[nodeOf.at(nest)].nests; }
  bool precedes(Nest *a, Nest *b) const {
    return nodes[nodeOf.at(a)].rank < nodes[nodeOf.at(b)].rank;
  }
  /// Fails if some other step must run between the two groups.
  LogicalResult join(Nest *a, Nest *b);
  /// Moves the ops of the block into the graph's order, those of a group side by side.
  void reorder();

private:
  struct Node {
    SmallVector<Operation *, 1> ops;
    SmallVector<Nest *, 1> nests;
    llvm::SmallSetVector<unsigned, 4> predecessors, successors;
    unsigned rank = 0;
  };

  void addEdge(unsigned from, unsigned to);
  /// The nodes ranked between `from` and `to` that `from` leads to, going towards `to`. Null if
  /// `to` is reached through them, or if they are too many.
  std::optional<SmallVector<unsigned>> between(unsigned from, unsigned to) const;

  Block &block;
  std::vector<Node> nodes;
  DenseMap<Nest *, unsigned> nodeOf;
};

} // namespace mlir::ad::codegen

#endif // AD_CODEGEN_FUSION_GRAPH_H
