// Gives guarded.c a header outside its test, which compiles a function of this name from Python.
func.func @cases(%x: f32) -> f32 {
  return %x : f32
}
