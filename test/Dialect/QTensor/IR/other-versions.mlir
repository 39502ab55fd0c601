// The two files differ only in the dialect's version number.
// RUN: not qt-opt %S/Inputs/version-1.mlirbc 2>&1 | FileCheck %s --check-prefix=OLDER
// RUN: not qt-opt %S/Inputs/version-63.mlirbc 2>&1 | FileCheck %s --check-prefix=NEWER

// OLDER: error: this file has version 1 of the qtensor dialect, which is older than 2
// NEWER: error: this file has version 63 of the qtensor dialect, which is newer than 2
