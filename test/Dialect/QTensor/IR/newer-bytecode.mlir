// The file differs from version-1.mlirbc only in the dialect's version number.
// RUN: not qt-opt %S/Inputs/version-63.mlirbc 2>&1 | FileCheck %s

// CHECK: error: this file has version 63 of the qtensor dialect, which is newer than 2
