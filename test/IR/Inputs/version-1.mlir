// Every op, type and attribute of version 1 of the dialect. Never edit this file or its bytecode.
func.func private @f(f64) -> f64
func.func private @pair(f64, f64) -> (f64, f64)
func.func private @keep(f64) -> (f64, f64)
func.func private @back(f64, f64) -> f64
func.func private @callback(f64) attributes {ad.host = 0}

func.func @requests(%x: f64, %xs: tensor<3xf64>) {
  %a:2 = ad.jvp @f(%x, %x) wrt [0] : (f64, f64) -> (f64, f64)
  %b:2 = ad.vjp @f(%x, %x) wrt [0] from @pair : (f64, f64) -> (f64, f64)
  %c:2 = ad.grad @f(%x) wrt [0] with_value : (f64) -> (f64, f64)
  %d, %tape = ad.linearize @f(%x) wrt [0] : (f64) -> (f64, !ad.tape_of<@f, [0]>)
  %e = ad.pushforward @f(%tape, %x) wrt [0] : (!ad.tape_of<@f, [0]>, f64) -> f64
  %g = ad.pullback @f(%tape, %x) wrt [0] : (!ad.tape_of<@f, [0]>, f64) -> f64
  %h = ad.transpose @f(%x) wrt [0] : (f64) -> f64
  %i = ad.batch @f(%xs) axes [0] : (tensor<3xf64>) -> tensor<3xf64>
  return
}

func.func @custom(%x: f64, %n: index) {
  %a = ad.stop_gradient %x : f64
  %b = ad.checkpoint @f(%x) repeats : (f64) -> f64
  %c = ad.custom_jvp @f(%x) wrt [0] rule @pair : (f64) -> f64
  %d = ad.custom_vjp @f(%x) wrt [0] forward @keep backward @back : (f64) -> f64
  %e = ad.custom_partials @f(%x) wrt [0] rule @f : (f64) -> f64
  %g = ad.custom_transpose @f(%x) wrt [0] rule @f : (f64) -> f64
  scf.for %i = %n to %n step %n {
  } {ad.checkpoint = "sqrt"}
  return
}

func.func @derived(%x: f64, %n: index) {
  %tape = ad.tape %x, %n : !ad.tape<f64, index>
  %r:2 = ad.untape %tape : !ad.tape<f64, index>
  %again = ad.barrier %x : f64
  %dy = ad.linear(%x) : (f64) -> f64 {
  ^bb0(%t: f64):
    %quotient = ad.scale divide %t, %x : f64
    ad.yield %quotient : f64
  }
  %zero = ad.zero [%n] : tensor<?xf64>
  %sized = ad.sized %zero [%n] : tensor<?xf64>
  %sums = ad.scatter_add %zero into %sized {
  ^bb0(%i: index):
    ad.yield %i : index
  } : tensor<?xf64> into tensor<?xf64>
  return
}
