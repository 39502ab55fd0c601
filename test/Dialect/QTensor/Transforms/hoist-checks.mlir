// RUN: qt-opt %s --qtensor-hoist-checks | FileCheck %s

!real = !qtensor.tensor<[], f32, no_eps>

// The loop ends with the round that fails the check, and carries that out.
// CHECK-LABEL: @check_in_a_loop
// CHECK: %[[LAST:.*]]:2 = qtensor.while
// CHECK-NOT: fail_if
// CHECK: %[[GOES_ON:.*]] = qtensor.select %[[FAILS:[0-9]+]],
// CHECK-NEXT: qtensor.yield %[[GOES_ON]], [%{{.*}}, %[[FAILS]]]
// CHECK: qtensor.fail_if %[[LAST]]#1, "not a number"
// CHECK-NEXT: return %[[LAST]]#0
func.func @check_in_a_loop(%x: !real, %limit: !real) -> !real {
  %go = qtensor.compare gt %limit, %x : (!real, !real) -> !real
  %y = qtensor.while %go, [%x] : (!real, !real) -> !real {
  ^bb0(%a: !real):
    %b = qtensor.mul %a, %a : (!real, !real) -> !real
    %bad = qtensor.compare ne %b, %b : (!real, !real) -> !real
    qtensor.fail_if %bad, "not a number" : !real
    %again = qtensor.compare gt %limit, %b : (!real, !real) -> !real
    qtensor.yield %again, [%b] : !real, !real
  }
  return %y : !real
}

// CHECK-LABEL: @check_outside
// CHECK-NEXT: qtensor.fail_if %arg0
// CHECK-NEXT: %{{[0-9]+}} = qtensor.while %arg0, [%arg0]
func.func @check_outside(%x: !real) -> !real {
  qtensor.fail_if %x, "set" : !real
  %y = qtensor.while %x, [%x] : (!real, !real) -> !real {
  ^bb0(%a: !real):
    qtensor.yield %a, [%a] : !real, !real
  }
  return %y : !real
}
