// What a type of another dialect tells the transforms.

#ifndef AD_IR_TYPES_TD
#define AD_IR_TYPES_TD

include "mlir/IR/OpBase.td"

def AD_DifferentiableType : TypeInterface<"DifferentiableType"> {
  let cppNamespace = "::mlir::ad";
  let description = [{
    Lets values of a type be active. A tangent or a cotangent has the type of its value.

    Tapes and tests for NaN work on builtin values, so the type also names a *storage* type that
    can hold any of its values. A derivative of a derivative meets the ops that these methods emit,
    so they need rules too.
  }];
  let methods = [
    InterfaceMethod<"Emits a value that changes nothing in a sum.",
                    "::mlir::Value", "createZero", (ins "::mlir::ImplicitLocOpBuilder &":$builder)>,
    InterfaceMethod<"Emits the sum of two values.", "::mlir::Value", "createSum",
                    (ins "::mlir::ImplicitLocOpBuilder &":$builder, "::mlir::Value":$lhs,
                         "::mlir::Value":$rhs)>,
    InterfaceMethod<"A float or a complex number, or a ranked tensor of them.",
                    "::mlir::Type", "getStorageType">,
    InterfaceMethod<"Emits the conversion of a value to the storage type.",
                    "::mlir::Value", "toStorage",
                    (ins "::mlir::ImplicitLocOpBuilder &":$builder, "::mlir::Value":$value)>,
    InterfaceMethod<"Emits the conversion back.", "::mlir::Value", "fromStorage",
                    (ins "::mlir::ImplicitLocOpBuilder &":$builder, "::mlir::Value":$stored)>,
  ];
}

#endif // AD_IR_TYPES_TD
