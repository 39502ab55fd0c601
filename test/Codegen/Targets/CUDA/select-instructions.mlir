// RUN: qt-opt %s --qtensor-select-cuda-instructions | FileCheck %s

// CHECK-LABEL: func @rounds_by_adding
// CHECK: arith.maxnumf
// CHECK: arith.minnumf
// CHECK: arith.addf
// CHECK: arith.bitcast
// CHECK-NOT: arith.fptosi
func.func @rounds_by_adding(%x: vector<4xf32>) -> vector<4xi32> {
  %low = arith.constant dense<-3.0> : vector<4xf32>
  %high = arith.constant dense<252.0> : vector<4xf32>
  %0 = arith.cmpf ogt, %x, %low : vector<4xf32>
  %1 = arith.select %0, %x, %low : vector<4xi1>, vector<4xf32>
  %2 = arith.cmpf olt, %1, %high : vector<4xf32>
  %3 = arith.select %2, %1, %high : vector<4xi1>, vector<4xf32>
  %4 = math.roundeven %3 : vector<4xf32>
  %5 = arith.fptosi %4 : vector<4xf32> to vector<4xi32>
  return %5 : vector<4xi32>
}

// CHECK-LABEL: func @too_wide_to_round_by_adding
// CHECK: arith.fptosi
func.func @too_wide_to_round_by_adding(%x: vector<4xf32>) -> vector<4xi32> {
  %low = arith.constant dense<0.0> : vector<4xf32>
  %high = arith.constant dense<8388608.0> : vector<4xf32>
  %0 = arith.cmpf ogt, %x, %low : vector<4xf32>
  %1 = arith.select %0, %x, %low : vector<4xi1>, vector<4xf32>
  %2 = arith.cmpf olt, %1, %high : vector<4xf32>
  %3 = arith.select %2, %1, %high : vector<4xi1>, vector<4xf32>
  %4 = math.roundeven %3 : vector<4xf32>
  %5 = arith.fptosi %4 : vector<4xf32> to vector<4xi32>
  return %5 : vector<4xi32>
}

// CHECK-LABEL: func @depthwise_step
// CHECK-COUNT-4: nvvm.dot.accumulate.4way {{.*}}<unsigned>, {{.*}}<signed>
// CHECK-NOT: arith.muli
func.func @depthwise_step(%x: vector<4xi8>, %w: vector<4xi8>, %sums: vector<4xi32>) -> vector<4xi32> {
  %0 = arith.extui %x : vector<4xi8> to vector<4xi32>
  %1 = arith.extsi %w : vector<4xi8> to vector<4xi32>
  %2 = arith.muli %0, %1 : vector<4xi32>
  %3 = arith.addi %sums, %2 : vector<4xi32>
  return %3 : vector<4xi32>
}
