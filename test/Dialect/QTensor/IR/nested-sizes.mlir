// RUN: python -c "print('!x = !qtensor.tensor<[' + '?(' * 50000 + '1' + ')' * 50000 + '], f32>')" \
// RUN:   | not qt-opt 2>&1 | FileCheck %s

// CHECK: a size is nested too deeply
