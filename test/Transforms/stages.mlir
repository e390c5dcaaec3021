// RUN: ad-opt %s --ad-derive="func=f mode=vjp" --ad-jvp | tee %t.jvp | FileCheck %s --check-prefix=JVP
// RUN: ad-opt %t.jvp --ad-unzip | tee %t.unzip | FileCheck %s --check-prefix=UNZIP
// RUN: ad-opt %t.unzip --ad-transpose | tee %t.transpose | FileCheck %s --check-prefix=TRANSPOSE
// RUN: ad-opt %t.transpose --ad-differentiate | FileCheck %s --check-prefix=LOWERED --implicit-check-not=ad.
// RUN: ad-opt %s --ad-derive="func=f mode=vjp" --ad-differentiate --mlir-print-debuginfo \
// RUN:   --mlir-print-local-scope | FileCheck %s --check-prefix=LOCATION

func.func @f(%x: f64) -> f64 {
  // LOCATION: math.cos {{.*}}stages.mlir":[[@LINE+1]]:
  %y = math.sin %x : f64
  return %y : f64
}

//      JVP: ad.vjp @f({{.*}}) wrt [0] from @f.jvp
//      JVP: func.func private @f.jvp(%[[X:.+]]: f64, %[[DX:.+]]: f64)
// JVP-NEXT:   %[[Y:.+]] = math.sin %[[X]]
// JVP-NEXT:   %[[SLOPE:.+]] = math.cos %[[X]]
// JVP-NEXT:   %[[DY:.+]] = ad.scale %[[DX]], %[[SLOPE]]
// JVP-NEXT:   return %[[Y]], %[[DY]]

//      UNZIP: %[[PRIMAL:.+]]:2 = call @[[PRIMAL_NAME:.*primal]](
// UNZIP-NEXT: %[[TAPE:.+]] = ad.tape %[[PRIMAL]]#1 : !ad.tape<f64>
// UNZIP-NEXT: %[[SLOPE:.+]] = ad.untape %[[TAPE]]
// UNZIP-NEXT: ad.transpose @[[LINEAR_NAME:.*linear]](%[[SLOPE]], %{{.+}}) wrt [1]
//      UNZIP: func.func private @[[PRIMAL_NAME]](
// UNZIP-NEXT:   math.sin
// UNZIP-NEXT:   math.cos
//      UNZIP: func.func private @[[LINEAR_NAME]](
// UNZIP-NEXT:   ad.linear
//      UNZIP:     ad.scale

//      TRANSPOSE: call @[[NAME:.*transposed]](
//      TRANSPOSE: func.func private @[[NAME]](%[[SLOPE:.+]]: f64, %[[DY:.+]]: f64)
// TRANSPOSE-NEXT:   %[[DX:.+]] = ad.scale %[[DY]], %[[SLOPE]]
// TRANSPOSE-NEXT:   return %[[DX]]

// LOWERED: arith.mulf
