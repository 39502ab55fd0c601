// RUN: qt-opt %s --qtensor-plan-arena | FileCheck %s

func.func private @k()

// %a and %c are never live together, so both start at zero.
// CHECK:      %[[A:.*]] = qtexec.alloc <100 * ?n(4)>{{$}}
// CHECK-NEXT: %[[C:.*]] = qtexec.alloc <300>{{$}}
// CHECK-NEXT: %[[D:.*]] = qtexec.alloc <50> above(%[[C]]){{$}}
// CHECK-NEXT: %[[B:.*]] = qtexec.alloc <200> above(%[[A]], %[[C]], %[[D]]){{$}}
// CHECK-NEXT: qtexec.launch @k(%[[A]], %[[B]])
qtexec.schedule {
  %a = qtexec.alloc <100 * ?n(4)>
  %b = qtexec.alloc <200>
  qtexec.launch @k(%a, %b)
  %c = qtexec.alloc <300>
  %d = qtexec.alloc <50>
  qtexec.launch @k(%b, %c, %d)
}
