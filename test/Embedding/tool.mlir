// RUN: ad-opt --help | FileCheck %s --check-prefix=HELP --implicit-check-not=amdgpu
// RUN: ad-opt --help-list | FileCheck %s --check-prefix=ALL
// RUN: ad-opt --version | FileCheck %s --check-prefix=VERSION
// RUN: ad-opt %s --ad-pipeline -o /dev/null 2>&1 | count 0
// RUN: ad-opt %s --ad-pipeline=remarks=true -o /dev/null 2>&1 | FileCheck %s --check-prefix=REMARKS

// HELP: ad-opt model.mlir --ad-derive=
// HELP: value_and_grad
// HELP: --ad-differentiate
// HELP: --ad-raise
// ALL: --canonicalize
// VERSION: ad-opt (mlir-ad) {{[0-9.]+}}, built with MLIR 22
// REMARKS: remark: no tuned kernel takes this op

func.func @running_value(%x: tensor<100xf64>, %start: tensor<f64>) -> tensor<f64> {
  %y = linalg.reduce ins(%x : tensor<100xf64>) outs(%start : tensor<f64>) dimensions = [0]
    (%next: f64, %running: f64) {
      %z = math.fma %running, %next, %next : f64
      linalg.yield %z : f64
    }
  return %y : tensor<f64>
}
