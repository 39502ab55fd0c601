// The manual's table of ops is the one that the converters give.
// RUN: qt-translate --list-ops > %t
// RUN: grep '^|' %S/../../docs/ops.md | diff - %t
