// RUN: qt-opt %s --split-input-file --qtensor-check-subset --verify-diagnostics
// RUN: qt-opt %s --split-input-file --qtensor-form-kernels --verify-diagnostics

func.func @no_tensor() {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{must give one tensor, as its first result}}
  %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%sum = %c0) -> index {
    scf.yield %i : index
  }
  return
}

// -----
func.func @two_tensors(%x: tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  // expected-error @+1 {{may carry one tensor at most}}
  %y:2 = scf.for %i = %c0 to %c1 step %c1 iter_args(%t = %x, %u = %x) -> (tensor<4xf32>, tensor<4xf32>) {
    scf.yield %t, %u : tensor<4xf32>, tensor<4xf32>
  }
  return
}

// -----
func.func @whole_tensor(%x: tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    // expected-error @+1 {{must give a scalar, in a loop over single elements}}
    %u = arith.negf %t : tensor<4xf32>
    scf.yield %u : tensor<4xf32>
  }
  return
}

// -----
func.func @library(%x: tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    %a = tensor.extract %t[%i] : tensor<4xf32>
    // expected-error @+1 {{'math.exp' op needs a math library}}
    %b = math.exp %a : f32
    scf.yield %t : tensor<4xf32>
  }
  return
}

// -----
// One buffer cannot hold two states of a tensor.
func.func @stale_read(%x: tensor<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %y = scf.for %i = %c0 to %c1 step %c1 iter_args(%t = %x) -> tensor<4xf32> {
    %a = tensor.extract %t[%i] : tensor<4xf32>
    %u = tensor.insert %a into %t[%c1] : tensor<4xf32>
    // expected-error @+1 {{must update the loop's tensor in place}}
    %b = tensor.extract %t[%c1] : tensor<4xf32>
    scf.yield %u : tensor<4xf32>
  }
  return
}

// -----
func.func @scalar_flag() {
  %zero = arith.constant 0 : i8
  // expected-error @+1 {{may carry only tensors}}
  scf.while (%flag = %zero) : (i8) -> (i8) {
    %again = arith.cmpi ne, %flag, %zero : i8
    scf.condition(%again) %flag : i8
  } do {
  ^bb0(%own: i8):
    scf.yield %own : i8
  }
  return
}

// -----
// A schedule would go on at 2, where this loop stops.
func.func @low_bit(%go: tensor<i8>) {
  %zero = arith.constant 0 : i8
  // expected-error @+1 {{must carry its condition first, as a tensor<i8>, and test that with arith.cmpi ne against 0}}
  scf.while (%flag = %go) : (tensor<i8>) -> (tensor<i8>) {
    %byte = tensor.extract %flag[] : tensor<i8>
    %again = arith.trunci %byte : i8 to i1
    scf.condition(%again) %flag : tensor<i8>
  } do {
  ^bb0(%own: tensor<i8>):
    scf.yield %own : tensor<i8>
  }
  return
}

// -----
func.func @dropped(%go: tensor<i8>) {
  %zero = arith.constant 0 : i8
  // expected-error @+1 {{must pass all that it carries to its body}}
  scf.while (%flag = %go) : (tensor<i8>) -> () {
    %byte = tensor.extract %flag[] : tensor<i8>
    %again = arith.cmpi ne, %byte, %zero : i8
    scf.condition(%again)
  } do {
    scf.yield %go : tensor<i8>
  }
  return
}

// -----
func.func @work_in_test(%go: tensor<i8>) {
  %zero = arith.constant 0 : i8
  scf.while (%flag = %go) : (tensor<i8>) -> (tensor<i8>) {
    %byte = tensor.extract %flag[] : tensor<i8>
    %again = arith.cmpi ne, %byte, %zero : i8
    // expected-error @+1 {{'cf.assert' op must be in the body of its loop, not in the test}}
    cf.assert %again, "stopped"
    scf.condition(%again) %flag : tensor<i8>
  } do {
  ^bb0(%own: tensor<i8>):
    scf.yield %own : tensor<i8>
  }
  return
}

// -----
func.func @growing(%go: tensor<i8>, %x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}) {
  %zero = arith.constant 0 : i8
  // expected-error @+1 {{must keep the sizes of the tensors that it carries}}
  scf.while (%flag = %go, %t = %x) : (tensor<i8>, tensor<?xf32>) -> (tensor<i8>, tensor<?xf32>) {
    %byte = tensor.extract %flag[] : tensor<i8>
    %again = arith.cmpi ne, %byte, %zero : i8
    scf.condition(%again) %flag, %t : tensor<i8>, tensor<?xf32>
  } do {
  ^bb0(%own: tensor<i8>, %u: tensor<?xf32>):
    %twice = tensor.concat dim(0) %u, %u : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
    scf.yield %own, %twice : tensor<i8>, tensor<?xf32>
  }
  return
}
