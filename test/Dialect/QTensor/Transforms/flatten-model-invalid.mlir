// RUN: qt-opt %s --split-input-file --qtensor-flatten-model --verify-diagnostics

// expected-error @+1 {{a model needs a function with a body}}
module {
  func.func private @declared()
}

// -----
func.func private @a() { return }
// expected-error @+1 {{cannot tell whether @a or @b is the model}}
func.func private @b() { return }

// -----
func.func private @outside()
func.func @main() {
  // expected-error @+1 {{@outside has no body}}
  call @outside() : () -> ()
  return
}

// -----
func.func private @back() {
  // expected-error @+1 {{@main is recursive}}
  call @main() : () -> ()
  return
}
func.func @main() {
  call @back() : () -> ()
  return
}

// -----
func.func @main() {
  // expected-error @+1 {{a function must be one block}}
  cf.br ^next
^next:
  return
}

// -----
func.func private @blocks() {
  // expected-error @+1 {{a function must be one block}}
  cf.br ^next
^next:
  return
}
func.func @main() {
  call @blocks() : () -> ()
  return
}

// -----
func.func @main(%n: index) {
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{it needs constant bounds}}
  scf.for %i = %c1 to %n step %c1 {}
  return
}

// -----
func.func @main() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{positive, constant step}}
  scf.for %i = %c0 to %c1 step %c0 {}
  return
}

// -----
func.func @main(%which: i1) {
  // expected-error @+1 {{it needs a constant condition}}
  scf.if %which {}
  return
}

// -----
func.func @main() {
  %c1 = arith.constant 1 : index
  %many = arith.constant 1000000000000 : index
  // expected-error @+1 {{once its calls are inlined and its loops unrolled}}
  scf.for %i = %c1 to %many step %c1 {}
  return
}

// -----
func.func private @callee() { return }
func.func @main() {
  // expected-error @+1 {{it refers to @callee}}
  %f = func.constant @callee : () -> ()
  func.call_indirect %f() : () -> ()
  return
}

// -----
func.func private @callee() { return }
func.func @main() {
  // expected-error @+1 {{'scf.execute_region' op cannot be compiled}}
  scf.execute_region {
    cf.br ^next
  ^next:
    func.call @callee() : () -> ()
    scf.yield
  }
  return
}
