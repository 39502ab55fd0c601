// RUN: qt-opt %s --qtensor-check-subset --verify-diagnostics

// expected-error @+1 {{must have a body of one block}}
func.func private @no_body()
