// RUN: qt-opt %s --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG
// RUN: qt-opt %s --qtensor-to-linalg | qt-opt --qtensor-normalize-loops --qtensor-fuse-elementwise --qtensor-form-kernels=target=cpu:generic --qtensor-plan-arena | FileCheck %s

!x = !qtensor.tensor<[8], f32>
!number = !qtensor.tensor<[1], f32>
!flag = !qtensor.tensor<[], f32>

// LINALG: scf.while (%[[FLAG:.*]] = %{{.*}}, %{{.*}} = %arg0) : (tensor<i8>, tensor<8xf32>)
// LINALG-NEXT: tensor.extract %[[FLAG]][]

// The loop reads the exponential in every round, so no buffer of its body may
// take that one's place.
// CHECK: %[[EXP:.*]] = qtexec.alloc <32>{{$}}
// CHECK: %[[STATE:.*]] = qtexec.alloc <32> above(%[[EXP]])
// CHECK: %[[NEXT:.*]] = qtexec.alloc <32> above(%[[EXP]], %[[STATE]])
// CHECK: qtexec.loop %[[FLAG:.*]] {
// CHECK-NEXT: qtexec.launch @{{.*}}(%[[STATE]], %[[EXP]], %[[NEXT]])
// CHECK: qtexec.launch @{{.*}}(%{{.*}}, %[[FLAG]], %[[NEXT]], %[[STATE]])
// CHECK-NEXT: }
func.func @main(%x: !x, %go: !flag) -> !x {
  %exp = qtensor.apply exp %x : (!x) -> !x
  %0 = qtensor.while %go, [%x] : (!flag, !x) -> !x {
  ^bb0(%carried: !x):
    %next = qtensor.div %carried, %exp : (!x, !x) -> !x
    %1 = qtensor.slice %next axis 0 start 0 count 1 : (!x) -> !number
    %again = qtensor.reshape %1 : (!number) -> !flag
    qtensor.yield %again, [%next] : !flag, !x
  }
  return %0 : !x
}
