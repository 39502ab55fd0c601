// One layer, through each stage of firmware.

// RUN: qt-opt %s --qtensor-to-mcu='target=mcu:cortex-m4 to-llvm=false' | FileCheck %s --check-prefix=M4
// RUN: qt-opt %s --qtensor-to-mcu='target=mcu:cortex-m55 to-llvm=false' | FileCheck %s --check-prefix=M55
// RUN: qt-opt %s --qtensor-to-c=to-llvm=false --convert-qtexec-to-func \
// RUN:   | FileCheck %s --check-prefix=FUNC --implicit-check-not=qtexec
// RUN: qt-opt %s --qtensor-to-mcu=target=mcu:rv32imc | FileCheck %s --check-prefix=LLVM
// RUN: qt-opt %s --qtensor-to-c | FileCheck %s --check-prefix=C
// RUN: qt-compile %s --target=mcu:cortex-m4 --emit-assembly -o - | FileCheck %s --check-prefix=M4-ASM
// RUN: qt-compile %s --target=mcu:cortex-m55 --emit-assembly -o - | FileCheck %s --check-prefix=M55-ASM

!x = !qtensor.tensor<[6, 32], f32>
!w = !qtensor.tensor<[8, 32], f32, eps 0.0123, range [-127, 127]>
!y = !qtensor.tensor<[6, 8], f32>

// Two rows by two columns, with two dual multiplies for each four terms.
// M4:         func.func private @kernel_1(%{{.*}}: memref<48xi8>, %{{.*}}: memref<192xi8> {llvm.align = 4 : i64}, %{{.*}}: memref<256xi8>
// M4-COUNT-4: "llvm.arm.uxtb16"
// M4-COUNT-8: "llvm.arm.smlad"
// M4-ASM:     smlad
// M4-ASM:     usat

// Unsigned activations lose 128, and four sums become one vector.
// M55:         arith.xori {{.*}} : vector<16xi8>
// M55-COUNT-8: "llvm.arm.mve.vmldava"
// M55:         vector.from_elements {{.*}} : vector<4xi32>
// M55-ASM:     vmlava.s8
// M55-ASM:     vstrb.32

// FUNC:      memref.global "private" constant @constant_0 : memref<256xi8>
// FUNC:      func.func @net_reset(%{{.*}}: memref<8xi8>)
// FUNC:      func.func @net_run(%{{.*}}: memref<8xi8>, %[[X:.*]]: memref<192xi8> {llvm.readonly, qtensor.dtype = ui8}, %[[Y:.*]]: memref<48xi8> {qtensor.dtype = ui8}) -> i32
// FUNC-NEXT:   %[[W:.*]] = memref.get_global @constant_0
// FUNC-NEXT:   call @kernel_0(%[[Y]], %[[X]], %[[W]])

// LLVM: llvm.func internal @kernel_0(%{{.*}}: !llvm.ptr,
// LLVM: llvm.func @net_run(%{{.*}}: !llvm.ptr, %{{.*}}: !llvm.ptr {llvm.readonly}, %{{.*}}: !llvm.ptr) -> i32

// C: emitc.include "net.h"
// C: emitc.verbatim "static const int8_t constant_0[256] =
// C: emitc.func private @kernel_0({{.*}}specifiers = ["static"]
// C: emitc.func @net_run(%{{.*}}: !emitc.ptr<!emitc.opaque<"void">>, %{{.*}}: !emitc.ptr<!emitc.opaque<"const uint8_t">>
module @net {
  func.func @main(%x: !x) -> !y {
    %w = qtensor.constant dense<0.0369> : tensor<8x32xf32> -> !w
    %0 = qtensor.quantize %x by <round_then_shift, scale [0.07], zero_point [0], codes [0, 255]> : !x
    %1 = qtensor.contract "ik,jk->ij" %0, %w : (!x, !w) -> !y
    %2 = qtensor.quantize %1 by <round_then_shift, scale [0.03], zero_point [0], codes [0, 255]> : !y
    return %2 : !y
  }
}
