// RUN: not qt-opt %s --qtensor-propagate-eps --qtensor-check-eps=strict --mlir-print-op-on-diagnostic=false 2>&1 | FileCheck %s

// One run reports every problem, on the user's lines. A note skips the ops that
// only pass an eps on, and names the one that set it.

!x = !qtensor.tensor<[4], f32>
!table = !qtensor.tensor<[4], f32>

func.func @main(%x: !x, %table: !table) -> (!x, !x, !x) {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [0, 255]> : (!x) -> !x loc("left"("model.py":10:1))
  %1 = qtensor.quantize %x by <round_then_shift, scale [0.3], zero_point [0], codes [0, 255]> : (!x) -> !x loc("right"("model.py":11:1))
  %2 = qtensor.clamp %0 max 6.0 : (!x) -> !x loc("model.py":12:1)

  // CHECK: model.py:13:1: error: eps is lost: this maximum has operands of eps 0.5 and 0.3, and no quantizer follows; quantize the result, or give both operands one scale
  // CHECK: model.py:10:1: note: eps 0.5 comes from here
  // CHECK: model.py:11:1: note: eps 0.3 comes from here
  %3 = qtensor.maximum %2, %1 : (!x, !x) -> !x loc("model.py":13:1)

  // CHECK: model.py:14:1: error: eps is lost: this where or branch has operands of eps 0.3 and 0.5
  // CHECK: model.py:11:1: note: eps 0.3 comes from here
  // CHECK: model.py:10:1: note: eps 0.5 comes from here
  %4 = qtensor.select %x, %1, %2 : (!x, !x, !x) -> !x loc("model.py":14:1)

  // CHECK: model.py:16:1: error: these indices must be whole numbers from 0 to 3, but may be from 0 to 6; clamp them first
  // CHECK: model.py:15:1: note: they come from here
  %5 = qtensor.round floor %2 : (!x) -> !x loc("model.py":15:1)
  %6 = qtensor.gather %table[%5] axis 0 : (!table, !x) -> !x loc("model.py":16:1)
  return %3, %4, %6 : !x, !x, !x
}
