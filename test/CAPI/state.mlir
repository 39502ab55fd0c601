// RUN: qt-compile %s -o %t.qtm
// RUN: qt-state-test %t.qtm | FileCheck %s
// RUN: qt-run %t.qtm --info --entry total | FileCheck %s --check-prefix=INFO
// RUN: not qt-run %t.qtm --info --entry sum 2>&1 | FileCheck %s --check-prefix=ABSENT

!new = !qtensor.tensor<[?batch(3), ?length(4)], f32>
!past = !qtensor.tensor<[?batch(3), ?past(6)], f32>
!all = !qtensor.tensor<[?batch(3), ?(?length(4) + ?past(6))], f32>
!sums = !qtensor.tensor<[?batch(3), 1], f32>
!one = !qtensor.tensor<[1], f32>

func.func @append(%new: !new, %past: !past {qtensor.state = "seen"},
                  %calls: !one {qtensor.state = "calls", qtensor.value = dense<10.0> : tensor<1xf32>})
    -> (!all, !all {qtensor.state = "seen"}, !one {qtensor.state = "calls"}) {
  %all = qtensor.concat %past, %new axis 1 : (!past, !new) -> !all
  %one = qtensor.constant dense<1.0> : tensor<1xf32> -> !one
  %more = qtensor.add %calls, %one : !one
  return %all, %all, %more : !all, !all, !one
}

func.func @total(%past: !past {qtensor.state = "seen"}) -> !sums {
  %sums = qtensor.reduce sum %past axes [1] : (!past) -> !sums
  return %sums : !sums
}

// CHECK:      entries: append total
// CHECK-NEXT: states: seen calls
// CHECK-NEXT: no entry: 1 the model has no entry 'sum'; it has 'append', 'total'
// CHECK-NEXT: no state: 1 the model keeps state, but the call has none

// CHECK-NEXT: first: [2, 2] 1 2 3 4{{$}}
// CHECK-NEXT: second: [2, 3] 1 2 1 3 4 2{{$}}
// CHECK-NEXT: total: [2, 1] 4 9{{$}}
// CHECK-NEXT: too long: 1 axis 'past' of state 'seen' would have size 7, but its bound is 6
// CHECK-NEXT: other batch: 1 axis 'batch' has size 1 in this call, but size 2 in state 'seen'
// CHECK-NEXT: past: 3
// CHECK-NEXT: calls: [1] 12{{$}}

// CHECK-NEXT: grow: 1 axis 'past' has size 3, so it cannot be truncated to 4
// CHECK-NEXT: no axis: 1 no state has an axis called 'time'
// CHECK-NEXT: bad index: 1 index 2 is out of range for axis 'batch', of size 2
// CHECK-NEXT: edited copy: [3, 2] 3 4 1 2 3 4{{$}}
// CHECK-NEXT: original: [2, 3] 1 2 1 3 4 2{{$}}
// CHECK-NEXT: too large: 1 state 'seen' is float32 of shape [batch: up to 3, past: up to 6], but
// CHECK-NEXT: written: [1, 1] 15{{$}}

// CHECK-NEXT: after reset: [1, 1] 1{{$}}
// CHECK-NEXT: calls: [1] 11{{$}}
// CHECK-NEXT: 3 threads keep their own counts

// INFO:      entries: append, total
// INFO-NEXT: entry: total
// INFO-NEXT: output 0: float32 [up to 3, 1]
// INFO-NEXT: state seen: float32 [batch: up to 3, past: up to 6]
// INFO-NEXT: state calls: float32 [1]

// ABSENT: error: the model has no entry 'sum'
