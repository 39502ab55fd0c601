// RUN: qt-opt %s --qtensor-select-cpu-instructions=target=cpu:avx512vnni | FileCheck %s --check-prefixes=CHECK,VNNI
// RUN: qt-opt %s --qtensor-select-cpu-instructions=target=cpu:avx2 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: qt-opt %s --qtensor-select-cpu-instructions=target=cpu:generic | FileCheck %s --check-prefixes=CHECK,GENERIC
// RUN: qt-opt %s --qtensor-select-cpu-instructions=target=cpu:neon | FileCheck %s --check-prefixes=CHECK,NEON

// CHECK-LABEL: @bytes(%arg0: vector<64xi8>, %arg1: vector<64xi8>, %arg2
// VNNI-DAG:    %[[UNSIGNED:.*]] = vector.bitcast %arg0
// VNNI-DAG:    %[[SIGNED:.*]] = vector.bitcast %arg1
// VNNI:        "llvm.x86.avx512.vpdpbusd.512"(%arg2, %[[UNSIGNED]], %[[SIGNED]])
// AVX2-NOT:    llvm.x86
// GENERIC:     arith.extui
// GENERIC:     arith.extsi
func.func @bytes(%x: vector<64xi8>, %w: vector<64xi8>, %sums: vector<16xi32>) -> vector<16xi32> {
  %0 = qtexec.dot %x, %w, %sums : vector<64xi8> into vector<16xi32>
  return %0 : vector<16xi32>
}

// CHECK-LABEL:  @signed_bytes
// NEON-COUNT-4: "llvm.aarch64.neon.sdot"
// VNNI-NOT:     llvm.x86
// GENERIC-NOT:  arith.extui
func.func @signed_bytes(%x: vector<64xi8>, %w: vector<64xi8>, %sums: vector<16xi32>) -> vector<16xi32> {
  %0 = qtexec.dot %x, %w, %sums is_signed : vector<64xi8> into vector<16xi32>
  return %0 : vector<16xi32>
}

// CHECK-LABEL:  @pairs
// AVX2-COUNT-2: "llvm.x86.avx2.pmadd.ub.sw"
// GENERIC-NOT:  llvm.x86
func.func @pairs(%x: vector<64xi8>, %w: vector<64xi8>) -> vector<32xi16> {
  %0 = qtexec.pair_dot %x, %w : vector<64xi8> into vector<32xi16>
  return %0 : vector<32xi16>
}

// CHECK-LABEL:  @words
// VNNI:         "llvm.x86.avx512.vpdpwssd.512"
// AVX2-COUNT-2: "llvm.x86.avx2.pmadd.wd"
// GENERIC-NOT:  llvm.x86
func.func @words(%x: vector<32xi16>, %w: vector<32xi16>, %sums: vector<16xi32>) -> vector<16xi32> {
  %0 = qtexec.dot %x, %w, %sums : vector<32xi16> into vector<16xi32>
  return %0 : vector<16xi32>
}

// Each register of positions takes a permute for each half of the table.
// CHECK-LABEL:      @table
// VNNI-COUNT-4:     "llvm.x86.avx512.vpermi2var.d.512"
// VNNI-NOT:         llvm.x86
// AVX2-COUNT-13:    "llvm.x86.avx2.pshuf.b"
// AVX2-NOT:         llvm.x86
// NEON-COUNT-8:     "llvm.aarch64.neon.tbx4"
// GENERIC-COUNT-20: vector.extract %arg0[%
func.func @table(%table: vector<200xi8>, %positions: vector<20xi8>) -> vector<20xi8> {
  %0 = qtexec.lookup %table[%positions] : (vector<200xi8>, vector<20xi8>) -> vector<20xi8>
  return %0 : vector<20xi8>
}

// CHECK-LABEL: @narrow_and_widen
// CHECK-NEXT:  %[[LOSSY:.*]] = arith.trunci %arg0 :
// CHECK-NEXT:  %[[WIDE:.*]] = arith.extui %[[LOSSY]]
// CHECK-NEXT:  return %arg0, %[[WIDE]]
func.func @narrow_and_widen(%x: vector<8xi32>) -> (vector<8xi32>, vector<8xi32>) {
  %0 = arith.trunci %x overflow<nuw> : vector<8xi32> to vector<8xi8>
  %1 = arith.extui %0 : vector<8xi8> to vector<8xi32>
  %2 = arith.trunci %x : vector<8xi32> to vector<8xi8>
  %3 = arith.extui %2 : vector<8xi8> to vector<8xi32>
  return %1, %3 : vector<8xi32>, vector<8xi32>
}

// CHECK-LABEL: @requantize
// AVX2:        math.fma
// GENERIC-NOT: math.fma
// AVX2:        llvm.intr.lrint
// GENERIC:     llvm.intr.lrint
// NEON:        math.roundeven
func.func @requantize(%x: vector<8xf32>) -> vector<8xi32> {
  %0 = math.fma %x, %x, %x : vector<8xf32>
  %1 = math.roundeven %0 : vector<8xf32>
  %2 = arith.fptosi %1 : vector<8xf32> to vector<8xi32>
  return %2 : vector<8xi32>
}

// The packs saturate, which leaves only the upper limit to floats.
// CHECK-LABEL:  @quantize
// AVX2:         arith.cmpf ogt
// AVX2-NOT:     arith.cmpf
// AVX2-COUNT-2: "llvm.x86.avx.cvt.ps2dq.256"
// AVX2:         "llvm.x86.avx2.packssdw"
// AVX2:         "llvm.x86.avx2.packuswb"
// AVX2:         arith.maxui
func.func @quantize(%x: vector<16xf32>) -> vector<16xi8> {
  %low = arith.constant dense<-5.0> : vector<16xf32>
  %high = arith.constant dense<248.0> : vector<16xf32>
  %zero_point = arith.constant dense<7> : vector<16xi32>
  %0 = arith.cmpf ogt, %x, %low : vector<16xf32>
  %1 = arith.select %0, %x, %low : vector<16xi1>, vector<16xf32>
  %2 = arith.cmpf olt, %1, %high : vector<16xf32>
  %3 = arith.select %2, %1, %high : vector<16xi1>, vector<16xf32>
  %4 = math.roundeven %3 : vector<16xf32>
  %5 = arith.fptosi %4 : vector<16xf32> to vector<16xi32>
  %6 = arith.addi %5, %zero_point : vector<16xi32>
  %7 = arith.trunci %6 overflow<nuw> : vector<16xi32> to vector<16xi8>
  return %7 : vector<16xi8>
}

// Two registers of floats make one of words.
// CHECK-LABEL:  @quantize_to_words
// VNNI:         arith.cmpf ogt
// VNNI-NOT:     arith.cmpf
// VNNI-COUNT-2: "llvm.x86.avx512.mask.cvtps2dq.512"
// VNNI:         "llvm.x86.avx512.packssdw.512"
// VNNI:         arith.maxsi
func.func @quantize_to_words(%x: vector<32xf32>) -> vector<32xi16> {
  %low = arith.constant dense<-255.0> : vector<32xf32>
  %high = arith.constant dense<255.0> : vector<32xf32>
  %0 = arith.cmpf ogt, %x, %low : vector<32xf32>
  %1 = arith.select %0, %x, %low : vector<32xi1>, vector<32xf32>
  %2 = arith.cmpf olt, %1, %high : vector<32xf32>
  %3 = arith.select %2, %1, %high : vector<32xi1>, vector<32xf32>
  %4 = math.roundeven %3 : vector<32xf32>
  %5 = arith.fptosi %4 : vector<32xf32> to vector<32xi32>
  %6 = arith.trunci %5 overflow<nsw> : vector<32xi32> to vector<32xi16>
  return %6 : vector<32xi16>
}
