// RUN: qt-compile %s -o %t.qtm
// RUN: qt-capi-test %t.qtm | FileCheck %s

!x = !qtensor.tensor<[batch: ?batch(4), 2], f32>

func.func @main(%x: !x) -> !x {
  %q = qtensor.quantize %x by <round_then_shift, scale [0.5], zero_point [3], codes [0, 255]> : (!x) -> !x
  %y = qtensor.add %q, %q : (!x, !x) -> !x
  return %y : !x
}

// CHECK:      missing: 2 cannot read 'no such file.qtm'
// CHECK-NEXT: null: 1 a required pointer is null
// CHECK-NEXT: load: 0 ok
// CHECK-NEXT: truncated: 3 the model is truncated
// CHECK-NEXT: from memory: 0 ok
// CHECK-NEXT: info: 0 ok
// CHECK-NEXT: batch 4 1
// CHECK-NEXT: no such output: 1 the model has no output 1
// CHECK-NEXT: flat
// CHECK-NEXT: float32 4;uint8 1;int8 1;int16 2;int32 4;int64 8;bool 1;none 0;
// CHECK-NEXT: bad pool: 1 the number of threads must be from 1

// Two models share one pool, and a third context has none.
// CHECK-NEXT: run: 0 ok
// CHECK-NEXT: {{^}}1;2;{{$}}
// CHECK-NEXT: run: 0 ok
// CHECK-NEXT: {{^}}1;2;3;4;5;6;7;8;{{$}}
// CHECK-NEXT: run: 0 ok
// CHECK-NEXT: {{^}}1;2;3;4;5;6;{{$}}

// CHECK-NEXT: run: 1 input 0 has shape [5, 2], but the model was compiled for [batch: up to 4, 2]
// CHECK:      small output: 1 output 0 must be float32 of shape [1, 2], but has shape [1, 1]
// CHECK-NEXT: no data: 1 the data of output 0 is null
// CHECK-NEXT: output dtype: 1 output 0 must be float32, but is int32
// CHECK-NEXT: input dtype: 1 input 0 must be float32, but is uint8
// CHECK-NEXT: no such dtype: 1 input 0 must be float32, but is unknown dtype 7
// CHECK-NEXT: misaligned: 1 the data of input 0 is misaligned: float32 needs a multiple of 4 bytes

// A profile computes the outputs too, with a pool and without.
// CHECK-NEXT: few times: 1 the model has {{[0-9]+}} launches, but got room for
// CHECK-NEXT: profile: 0 ok
// CHECK-NEXT: {{^}}1;2;{{$}}
// CHECK-NEXT: {{^('' timed;)+end$}}
// CHECK-NEXT: few times: 1
// CHECK-NEXT: profile: 0 ok
// CHECK-NEXT: {{^}}1;2;{{$}}
// CHECK-NEXT: {{^('' timed;)+end$}}

// CHECK-NEXT: no shares: 1 the number of threads must be from 1 to 1024, but is 0
// CHECK-NEXT: shares: 0 ok
// CHECK-NEXT: {{^}}1;2; 0 missed

// CHECK-NEXT: few limits: 1 the model has {{[0-9]+}} launches, but got room for
// CHECK-NEXT: limits: 0 ok
// CHECK-NEXT: 0 s of products
