// RUN: qt-opt %s --split-input-file --qtensor-to-linalg --qtensor-fuse-elementwise \
// RUN:   --qtensor-form-kernels=target=cpu:avx2 --verify-diagnostics | FileCheck %s

!new = !qtensor.tensor<[?length(4), 8], f32>
!past = !qtensor.tensor<[?past(128), 8], f32>
!all = !qtensor.tensor<[?(?length(4) + ?past(128)), 8], f32>
!scores = !qtensor.tensor<[?length(4), ?(?length(4) + ?past(128))], f32>

// The matmul of the second entry wants positions innermost, so the first writes them so too.
// Rows of 128 floats would share cache sets.
// CHECK-LABEL: qtexec.schedule "fill"
// CHECK:       qtexec.state "keys" [past: ?past(128), 8] of f32 strides [1, 144] next [?length(4), 8]
// CHECK:       qtexec.launch {{.*}} overwrites
func.func @fill(%new: !new) -> (!new {qtensor.state = "keys"}) {
  return %new : !new
}

// Only the new keys are copied.
// CHECK:       func @kernel_1
// CHECK-NEXT:  qtexec.load {{.*}}[?length(4), 8]
// CHECK-NEXT:  qtexec.store {{.*}} strides [1, 144], offset [?past(128)]>
// CHECK-NEXT:  return
// CHECK-LABEL: qtexec.schedule "attend"
// CHECK:       strides [1, 144] current [?past(128), 8] next [?(?length(4) + ?past(128)), 8]
// CHECK-NOT:   {{qtexec.alloc|overwrites}}
func.func @attend(%new: !new, %past: !past {qtensor.state = "keys"})
    -> (!scores, !all {qtensor.state = "keys"}) {
  %all = qtensor.concat %past, %new axis 0 : (!past, !new) -> !all
  %scores = qtensor.contract "id,jd->ij" %new, %all : (!new, !all) -> !scores
  return %scores, %all : !scores, !all
}

// -----

!x = !qtensor.tensor<[4, 8], f32>
!row = !qtensor.tensor<[1, 8], f32>
!rest = !qtensor.tensor<[3, 8], f32>
!id = !qtensor.tensor<[1, 1], i32, eps 1.0, range [0, 3]>

// A scatter and an update of a slice each take one launch, on the state itself.
// CHECK-LABEL:   qtexec.schedule "in_place"
// CHECK-NOT:     qtexec.alloc
// CHECK-COUNT-2: qtexec.launch {{.*}} overwrites
// CHECK-NEXT:    }
func.func @in_place(%id: !id, %row: !row, %old: !x {qtensor.state = "rows"})
    -> (!x {qtensor.state = "rows"}) {
  %0 = qtensor.scatter replace at %id into %old from %row axis 0 : (!id, !x, !row) -> !x
  %1 = qtensor.slice %0 axis 0 start 1 count 3 : (!x) -> !rest
  %2 = qtensor.concat %row, %1 axis 0 : (!row, !rest) -> !x
  return %2 : !x
}

// The old value is needed after the scatter, which so works on a copy.
// CHECK-LABEL: qtexec.schedule "aside"
// CHECK:       qtexec.alloc <128>
// CHECK:       qtexec.launch {{.*}} overwrites
// CHECK-NEXT:  }
func.func @aside(%id: !id, %row: !row, %old: !x {qtensor.state = "rows"})
    -> (!x, !x {qtensor.state = "rows"}) {
  %new = qtensor.scatter replace at %id into %old from %row axis 0 : (!id, !x, !row) -> !x
  %sum = qtensor.add %new, %old : !x
  return %sum, %new : !x, !x
}

// -----

func.func @read(%x: tensor<2xf32> {qtensor.state = "s"}) -> tensor<2xf32> {
  return %x : tensor<2xf32>
}
// expected-error @+1 {{entry 'write' writes state 's' with the shape [3], but it has [2]}}
func.func @write(%x: tensor<3xf32>) -> (tensor<3xf32> {qtensor.state = "s"}) {
  return %x : tensor<3xf32>
}

// -----

// expected-error @+1 {{entry 'main' writes state 's' as 'i32', but it holds 'f32'}}
func.func @main(%x: tensor<2xi32>, %s: tensor<2xf32> {qtensor.state = "s"})
    -> (tensor<2xi32> {qtensor.state = "s"}) {
  return %x : tensor<2xi32>
}

// -----

// expected-error @+1 {{with an initial value of 'tensor<3xf32>', which must have its static shape}}
func.func @main(%s: tensor<2xf32> {qtensor.state = "s", qtensor.value = dense<1.0> : tensor<3xf32>})
    -> tensor<2xf32> {
  return %s : tensor<2xf32>
}

// -----

// expected-error @+1 {{'qtensor.state' must be a name, which one argument and one result may have}}
func.func private @f(tensor<2xf32> {qtensor.state = "s"}, tensor<2xf32> {qtensor.state = "s"})
