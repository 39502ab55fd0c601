// RUN: qt-opt %s --qtensor-propagate-eps --qtensor-check-eps | FileCheck %s
// RUN: qt-opt %s %check_passes %integer_passes | FileCheck %s --check-prefix=INTEGER
// RUN: qt-opt %s --qtensor-to-linalg | FileCheck %s --check-prefix=LINALG --implicit-check-not="!qtensor" --implicit-check-not=unrealized

// Control flow that is decided at run time.

!x = !qtensor.tensor<[2], f32>

// A grid reaches the blocks that its definition dominates, in whatever order
// they are written. The arguments of blocks, and two returns, keep their types.
// CHECK-LABEL: func @blocks({{.*}}) -> !qtensor.tensor<[2], f32> {
// CHECK:       qtensor.mul {{.*}} eps 0.25, range [-112, 128]>
// CHECK:       ^bb{{.}}(%{{.*}}: !qtensor.tensor<[2], f32>):
// INTEGER-LABEL: func @blocks
// INTEGER:       qtensor.mul {{.*}} -> !qtensor.tensor<[2], {{u?i[0-9]+}}, eps 0.25
// LINALG-LABEL: func @blocks
// LINALG:       cf.cond_br {{.*}} : tensor<2xf32>)
func.func @blocks(%x: !x, %which: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  cf.br ^first
^second:
  %2 = qtensor.mul %1, %0 : !x
  return %2 : !x
^first:
  %1 = qtensor.add %0, %0 : !x
  cf.cond_br %which, ^second, ^again(%1 : !x)
^again(%a: !x):
  %3 = qtensor.add %a, %0 : !x
  cf.cond_br %which, ^again(%3 : !x), ^last
^last:
  return %3 : !x
}

// CHECK-LABEL: func @unreachable
// CHECK:       qtensor.add {{.*}} eps 0.5, range [-16, 14]>
// INTEGER-LABEL: func @unreachable
// LINALG-LABEL: func @unreachable
func.func @unreachable(%x: !x) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  return %0 : !x
^dead:
  %1 = qtensor.add %0, %0 : !x
  return %1 : !x
}

// CHECK-LABEL: func @while({{.*}}) -> {{.*}} eps 0.5, range [-16, 30]>
// INTEGER-LABEL: func @while
// LINALG-LABEL: func @while
// LINALG:       scf.while
func.func @while(%x: !x, %go: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = scf.while (%a = %0) : (!x) -> !x {
    %2 = qtensor.add %a, %a : !x
    scf.condition(%go) %2 : !x
  } do {
  ^bb0(%b: !x):
    %3 = qtensor.quantize %b by <round_then_shift, scale [0.5], zero_point [0], codes [0, 15]> : !x
    scf.yield %3 : !x
  }
  return %1 : !x
}

// CHECK-LABEL: func @switch({{.*}}) -> {{.*}} eps 0.5, range [-16, 14]>
// INTEGER-LABEL: func @switch
// LINALG-LABEL: func @switch
// LINALG:       scf.index_switch {{.*}} -> tensor<2x
func.func @switch(%x: !x, %which: index) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = scf.index_switch %which -> !x
  case 0 {
    scf.yield %0 : !x
  }
  default {
    %2 = qtensor.add %0, %0 : !x
    scf.yield %2 : !x
  }
  return %1 : !x
}

// A tensor that two branches read as floats is converted where both can see it.
// CHECK-LABEL: func @read_in_both({{.*}}) -> {{.*}} no_eps>
// INTEGER-LABEL: func @read_in_both
// INTEGER:       qtensor.apply exp
// INTEGER:       qtensor.apply sin
// INTEGER:       qtensor.div
// LINALG-LABEL: func @read_in_both
func.func @read_in_both(%x: !x, %which: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-30000, 30000]> : !x
  %1 = qtensor.add %0, %0 : !x
  %2 = scf.if %which -> !x {
    %3 = qtensor.apply exp %1 : !x
    scf.yield %3 : !x
  } else {
    %4 = qtensor.apply sin %1 : !x
    scf.yield %4 : !x
  }
  %5 = qtensor.div %2, %1 : !x
  return %5 : !x
}

// CHECK-LABEL: func @region({{.*}}) -> {{.*}} eps 0.5, range [-16, 14]>
// INTEGER-LABEL: func @region
// LINALG-LABEL: func @region
func.func @region(%x: !x, %which: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = scf.execute_region -> !x {
    cf.cond_br %which, ^once, ^twice
  ^once:
    scf.yield %0 : !x
  ^twice:
    %2 = qtensor.add %0, %0 : !x
    scf.yield %2 : !x
  }
  return %1 : !x
}

// The copy of a callee with several blocks keeps the types of those.
// CHECK-LABEL: func private @pick(%arg0: !qtensor.tensor<[2], f32, eps 0.5, range [-8, 7]>, %arg1: i1) -> !qtensor.tensor<[2], f32> {
// INTEGER-LABEL: func private @pick
// LINALG-LABEL: func private @pick
func.func private @pick(%x: !x, %which: i1) -> !x {
  cf.cond_br %which, ^direct, ^passed(%x : !x)
^direct:
  return %x : !x
^passed(%y: !x):
  return %y : !x
}
func.func @calls_blocks(%x: !x, %which: i1) -> !x {
  %0 = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [0], codes [-8, 7]> : !x
  %1 = call @pick(%0, %which) : (!x, i1) -> !x
  return %1 : !x
}
