// What an op tells the transforms. Rules.h has the builders that these methods are given.

#ifndef AD_IR_RULES_TD
#define AD_IR_RULES_TD

include "mlir/IR/OpBase.td"

class AD_Rule<string name> : OpInterface<name> {
  let cppNamespace = "::mlir::ad";
}

def AD_FlowRule : AD_Rule<"FlowRule"> {
  let description = [{
    Says which values of an op depend on which. Without this rule, each result depends on every
    operand and on everything that the regions capture. That is always safe, so the rule is for ops
    with regions and for ops whose derivative is 0. The analysis visits nested ops itself.

    `copysign(a, b)` varies with `a`, and `b` only decides its sign:

    ```cpp
    void addFlows(math::CopySignOp op, FlowGraph &graph) {
      graph.addData(op.getLhs(), op);
      graph.addControl(op.getRhs(), op);
    }
    ```
  }];
  let methods = [
    InterfaceMethod<"Adds an edge for every direct dependence.",
                    "void", "addFlows", (ins "::mlir::ad::FlowGraph &":$graph)>
  ];
}

def AD_DecomposeRule : AD_Rule<"DecomposeRule"> {
  let description = [{
    Reduces an op to simpler ones, which then need the other rules in its place. The driver applies
    it to a private copy of the function, only to ops that a transform must handle, and again to
    the ops that it makes.

    A square is a product:

    ```cpp
    LogicalResult decompose(SquareOp op, DecomposeBuilder &b) {
      return b.replace(op, arith::MulFOp::create(b, op.getInput(), op.getInput()).getResult());
    }
    ```
  }];
  let methods = [
    InterfaceMethod<"Replaces the op, or changes nothing and fails without a diagnostic.",
                    "::llvm::LogicalResult", "decompose",
                    (ins "::mlir::ad::DecomposeBuilder &":$builder)>
  ];
}

def AD_JvpRule : AD_Rule<"JvpRule"> {
  let description = [{
    The one derivative rule of an op. The driver calls it for an op with an active result, sets the
    location, and checks that every result was emitted and that tangents have the right types.

    The slope of `exp` is its result:

    ```cpp
    LogicalResult jvp(math::ExpOp op, JvpBuilder &b) {
      b.copy(op);
      if (Value dx = b.getTangent(op.getOperand()))
        b.setTangent(op, ScaleOp::create(b, dx, b.lookup(op)));
      return success();
    }
    ```
  }];
  let methods = [
    InterfaceMethod<[{
      Emits the primal, then the tangent of each active result. Tangents must be linear in the
      operands' tangents, by way of ops that have a `TransposeRule`.
    }], "::llvm::LogicalResult", "jvp", (ins "::mlir::ad::JvpBuilder &":$builder)>
  ];
}

def AD_UnzipRule : AD_Rule<"UnzipRule"> {
  let description = [{
    Splits an op that computes both primal and linear values. Without this rule such an op runs
    twice: in the primal on zeros, and again in the linear part. Control flow has this rule, so that
    it saves residuals instead.

    An op that runs its block once needs no op in either part:

    ```cpp
    LogicalResult unzip(scf::ExecuteRegionOp op, UnzipBuilder &b) {
      Block &block = op.getRegion().front();
      if (failed(b.emitBlock(block)))
        return failure();
      for (auto [result, yielded] : llvm::zip(op.getResults(), block.back().getOperands()))
        b.map(result, b.isLinear(result) ? b.getLinearOrZero(yielded) : b.lookup(yielded));
      return success();
    }
    ```
  }];
  let methods = [
    InterfaceMethod<"Emits a primal op and a linear op, and maps each result to one of theirs.",
                    "::llvm::LogicalResult", "unzip", (ins "::mlir::ad::UnzipBuilder &":$builder)>
  ];
}

def AD_TransposeRule : AD_Rule<"TransposeRule"> {
  let description = [{
    For an op that is linear in some of its operands. An op without this rule may not use a linear
    value.

    A negation is its own transpose. Attach it with `requireLinearOperands` as the check:

    ```cpp
    LogicalResult transpose(arith::NegFOp op, TransposeBuilder &b) {
      b.addCotangent(op.getOperand(), arith::NegFOp::create(b, b.getCotangent(op)));
      return success();
    }
    ```
  }];
  let methods = [
    InterfaceMethod<"States what must hold of the operands for the op to be linear.",
                    "void", "checkLinearity", (ins "::mlir::ad::LinearityCheck &":$check)>,
    InterfaceMethod<[{
      Adds to the cotangent of each linear operand. At least one result has a cotangent.
    }], "::llvm::LogicalResult", "transpose", (ins "::mlir::ad::TransposeBuilder &":$builder)>
  ];
}

def AD_BatchRule : AD_Rule<"BatchRule"> {
  let description = [{
    Applies an op to a whole batch. Without this rule the op runs in a loop over the batch.

    An op that returns its operand does the same for a batch:

    ```cpp
    LogicalResult batch(BarrierOp op, BatchBuilder &b) {
      b.map(op, BarrierOp::create(b, b.getBatched(op.getInput())));
      return success();
    }
    ```
  }];
  let methods = [
    InterfaceMethod<[{
      Emits the batched op and maps its results. On failure, which needs no diagnostic, the driver
      drops what was emitted and uses the loop.
    }], "::llvm::LogicalResult", "batch", (ins "::mlir::ad::BatchBuilder &":$builder)>
  ];
}

#endif // AD_IR_RULES_TD
