// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --verify-diagnostics

!f = !qtensor.tensor<[2], f32>
!lie = !qtensor.tensor<[2], f32, eps 0.25, range [0, 7]>
!codes = !qtensor.tensor<[2], i8, eps 0.25, range [0, 7]>

func.func @no_law(%x: !f, %on: !lie, %n: !codes) {
  // expected-error @+1 {{declared with eps 0.25, but apply gives none}}
  %0 = qtensor.apply exp %on : (!lie) -> !lie
  // expected-error @+1 {{declared with eps 0.25, but drop_eps gives none}}
  %1 = qtensor.drop_eps %x : (!f) -> !lie
  // expected-error @+1 {{declared with eps 0.25, but scale gives none}}
  %2 = qtensor.scale %on by %x : (!lie, !f) -> !lie
  // expected-error @+1 {{declared with eps 0.25, but rescale gives none}}
  %3 = qtensor.rescale [%n] * [%x] + %x : (!codes, !f, !f) -> !lie
  %4 = qtensor.encode %x : (!f) -> !codes
  return
}

// -----
!f = !qtensor.tensor<[a: 2], f32>
!on = !qtensor.tensor<[a: 2], f32, eps 0.25, range [0, 7]>
!sum = !qtensor.tensor<[], f32, eps 0.0625, range [0, 7]>

func.func @names(%x: !f, %on: !on) {
  // expected-error @+1 {{declared with eps 0.25, but name gives none}}
  %0 = qtensor.name %x : (!f) -> !on
  // expected-error @+1 {{declared with eps 0.25, but align gives none}}
  %1 = qtensor.align %x to ["a"] : (!f) -> !on
  // expected-error @+1 {{declared with eps 0.25, but regroup gives none}}
  %2 = qtensor.regroup %x ["a"] into ["a"] : (!f) -> !on
  // expected-error @+1 {{declared with range [0, 7], but dot gives [0, 98]}}
  %3 = qtensor.dot %on, %on over ["a"] : (!on, !on) -> !sum
  return
}

// -----
!f = !qtensor.tensor<[2, 2], f32>
!row = !qtensor.tensor<[2], f32>
!lie = !qtensor.tensor<[2], f32, eps 0.25, range [0, 7]>
!lies = !qtensor.tensor<[2, 2], f32, eps 0.25, range [0, 7]>

func.func @dims(%x: !f) {
  %i = qtensor.dim "i"
  %row = qtensor.bind %x[%i, _] : (!f) -> !row
  // expected-error @+1 {{declared with eps 0.25, but bind gives none}}
  %0 = qtensor.bind %x[%i, _] : (!f) -> !lie
  // expected-error @+1 {{declared with eps 0.25, but order gives none}}
  %1 = qtensor.order %row[%i] : (!row) -> !lies
  // expected-error @+1 {{declared with eps 0.25, but index gives 1}}
  %2 = qtensor.index %i -> !qtensor.tensor<[], f32, eps 0.25, range [0, 7]>
  // expected-error @+1 {{declared with eps 0.25, but contract gives none}}
  %3 = qtensor.contract "ik,k->i" %x, %row : (!f, !row) -> !lie
  // expected-error @+1 {{declared with eps 0.25, but mul gives none}}
  %4 = qtensor.mul %row, %row : (!row, !row) -> !lie
  return
}

// -----
!f = !qtensor.tensor<[2], f32>
!half = !qtensor.tensor<[1], f32>
!lie = !qtensor.tensor<[1], f32, eps 0.25, range [0, 7]>
!on = !qtensor.tensor<[2], f32, eps 0.5, range [0, 7]>
!lies = !qtensor.tensor<[2], f32, eps 0.25, range [0, 7]>

func.func @stacks(%x: !f, %on: !on) -> (!f, !lies) {
  // expected-error @+1 {{declared with eps 0.25, but slice gives none}}
  %0 = qtensor.slice %x axis 0 start 0 count 1 : (!f) -> !lie
  %1 = qtensor.slice %x axis 0 start 1 count 1 : (!f) -> !half
  %2 = qtensor.concat %0, %1 axis 0 : (!lie, !half) -> !f
  %3 = qtensor.slice %on axis 0 start 0 count 1 : (!on) -> !half
  %4 = qtensor.slice %on axis 0 start 1 count 1 : (!on) -> !half
  // expected-error @+1 {{declared with eps 0.25, but concat gives 0.5}}
  %5 = qtensor.concat %3, %4 axis 0 : (!half, !half) -> !lies
  return %2, %5 : !f, !lies
}

// -----
!f = !qtensor.tensor<[2], f32>
!wide = !qtensor.tensor<[1, 2], f32, eps 0.25, range [0, 7]>
!few = !qtensor.tensor<[2], f32, eps 1.0, range [0, 3]>

// Lowering a name goes on to fold reshapes and to recognize quantizers.
func.func @folds(%x: !f) -> (!f, !few) {
  %named = qtensor.name %x : (!f) -> !f
  // expected-error @+1 {{declared with eps 0.25, but reshape gives none}}
  %0 = qtensor.reshape %named : (!f) -> !wide
  %1 = qtensor.reshape %0 : (!wide) -> !f
  %2 = qtensor.round nearest_even %named : (!f) -> !f
  // expected-error @+1 {{declared with range [0, 3], but clamp gives [0, 9]}}
  %3 = qtensor.clamp %2 min 0.0 max 9.0 : (!f) -> !few
  return %1, %3 : !f, !few
}

// -----
!f = !qtensor.tensor<[a: 2, b: 2], f32>
!on = !qtensor.tensor<[a: 2, b: 2], f32, eps #qtensor.eps<axis 1 [0.5, 0.25]>, range [0, 7]>
!row = !qtensor.tensor<[b: 2], f32, eps #qtensor.eps<axis 0 [0.5, 0.25]>, range [0, 7]>

func.func @true_grids_pass(%x: !f) -> !on {
  %q = qtensor.quantize %x by <round_then_shift, axis 1, scale [0.5, 0.25], zero_point [0, 0], codes [0, 7]> : (!f) -> !f
  %named = qtensor.name %q : (!f) -> !on
  %i = qtensor.dim "i"
  %row = qtensor.bind %named[%i, _] : (!on) -> !row
  %whole = qtensor.order %row[%i] : (!row) -> !on
  return %whole : !on
}
