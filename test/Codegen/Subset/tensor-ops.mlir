// RUN: qt-opt %s --split-input-file --qtensor-check-subset --verify-diagnostics
// RUN: qt-opt %s --split-input-file --qtensor-form-kernels --verify-diagnostics

func.func @unknown(%x: tensor<4xf32>) {
  // expected-error @+1 {{'tensor.insert_slice' op is not one of the ops that the back ends have}}
  %y = tensor.insert_slice %x into %x[0] [4] [1] : tensor<4xf32> into tensor<4xf32>
  return
}

// -----
func.func @named(%x: tensor<4xf32>) {
  // expected-error @+1 {{'linalg.copy' op must become a linalg.generic first}}
  %y = linalg.copy ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @whole_tensors(%x: tensor<4xf32>) {
  // expected-error @+1 {{'arith.addf' op must be in the body of a linalg.generic or of an scf.for}}
  %y = arith.addf %x, %x : tensor<4xf32>
  return
}

// -----
func.func @falling_size(%x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}) {
  %axis = arith.constant 0 : index
  %minus = arith.constant -1 : index
  %n = tensor.dim %x, %axis : tensor<?xf32>
  %m = arith.muli %n, %minus : index
  // expected-error @+1 {{must compute an index that never falls as an input grows}}
  %k = arith.addi %m, %minus : index
  return
}

// -----
func.func @sparse() {
  // expected-error @+1 {{must be a dense or dense_resource attribute}}
  %y = arith.constant sparse<[[0]], [1.0]> : tensor<4xf32>
  return
}

// -----
func.func @bits() {
  // expected-error @+1 {{gives a tensor of 'i1', but kernels store only}}
  %y = tensor.empty() : tensor<4xi1>
  return
}

// -----
func.func @unranked(%x: tensor<4xf32>) {
  // expected-error @+1 {{must give a ranked tensor with no encoding}}
  %y = tensor.cast %x : tensor<4xf32> to tensor<*xf32>
  return
}

// -----
func.func @large() {
  // expected-error @+1 {{a tensor may have at most}}
  %y = tensor.empty() : tensor<2000000x2000000xf32>
  return
}

// -----
func.func @claim(%x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}) {
  // expected-error @+1 {{gives an axis of ?n(8) the static size 4}}
  %y = tensor.cast %x : tensor<?xf32> to tensor<4xf32>
  return
}

// -----
func.func @expand(%x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}) {
  %axis = arith.constant 0 : index
  %n = tensor.dim %x, %axis : tensor<?xf32>
  // expected-error @+1 {{makes 2 * ?n(8) elements of ?n(8)}}
  %y = tensor.expand_shape %x [[0, 1]] output_shape [%n, 2] : tensor<?xf32> into tensor<?x2xf32>
  return
}

// -----
func.func @slice_rank(%x: tensor<4xf32>) {
  // expected-error @+1 {{must keep all axes}}
  %y = tensor.extract_slice %x[0] [1] [1] : tensor<4xf32> to tensor<f32>
  return
}

// -----
func.func @slice_stride(%x: tensor<4xf32>) {
  %step = arith.constant 2 : index
  // expected-error @+1 {{must have static strides}}
  %y = tensor.extract_slice %x[0] [2] [%step] : tensor<4xf32> to tensor<2xf32>
  return
}

// -----
func.func @slice_outside(%x: tensor<?xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}]}) {
  // expected-error @+1 {{reaches outside of axis 0}}
  %y = tensor.extract_slice %x[2] [4] [2] : tensor<?xf32> to tensor<4xf32>
  return
}

// -----
func.func @pad_value(%x: tensor<4xi32>) {
  // expected-error @+1 {{must pad with a constant}}
  %y = tensor.pad %x low[1] high[0] {
  ^bb0(%i: index):
    %fill = arith.index_cast %i : index to i32
    tensor.yield %fill : i32
  } : tensor<4xi32> to tensor<5xi32>
  return
}

// -----
func.func @pad_amount(%x: tensor<4xf32>) {
  %zero = arith.constant 0.0 : f32
  // expected-error @+1 {{must pad by static amounts that are not negative}}
  %y = tensor.pad %x low[-1] high[0] {
  ^bb0(%i: index):
    tensor.yield %zero : f32
  } : tensor<4xf32> to tensor<3xf32>
  return
}

// -----
func.func @concat(%x: tensor<?x2xf32> {qtensor.axes = [{size = 1, times = [["n", 8]]}, {size = 2}]}, %y: tensor<8x2xf32>) {
  // expected-error @+1 {{needs the sizes ?n(8) and 8 to be equal, but they can differ}}
  %z = tensor.concat dim(1) %x, %y : (tensor<?x2xf32>, tensor<8x2xf32>) -> tensor<?x4xf32>
  return
}
