# REQUIRES: torch
# RUN: rm -rf %t && mkdir %t && %python %s %t
# DEFINE: %{import} = qt-translate --import-torchscript --input=2x3xf32
# DEFINE: %{check} = FileCheck %s --check-prefix
# ruff: noqa: E501
"""Control flow, and errors that point at the Python source."""

import sys

import torch


def save(function):
    torch.jit.script(function).save(f"{sys.argv[1]}/{function.__name__}.pt")


# RUN: %{import} %t/counted.pt | %{check}=COUNTED --implicit-check-not=qtensor.while
# COUNTED-COUNT-3: qtensor.mul
# COUNTED-NOT:     qtensor.mul
@save
def counted(x):
    for _ in range(x.size(1)):
        x = x * x
    return x


# RUN: %{import} %t/loop.pt | %{check}=LOOP
# LOOP: qtensor.while
# LOOP:   qtensor.div
# LOOP:   qtensor.reduce max
# LOOP:   qtensor.compare gt
# LOOP:   qtensor.yield
@save
def loop(x):
    while x.max() > 1:
        x = x / 3
    return x


# Both sides are computed.
# RUN: %{import} %t/branch.pt | %{check}=BRANCH
# BRANCH-DAG: %[[THEN:.*]] = qtensor.apply exp
# BRANCH-DAG: %[[ELSE:.*]] = qtensor.apply tanh
# BRANCH:     qtensor.select %{{.*}}, %[[THEN]], %[[ELSE]]
@save
def branch(x):
    return x.exp() if x.sum() > 0 else x.tanh()


# Each op that cannot be imported is reported in one run.
# RUN: not %{import} %t/unsupported.pt 2>&1 | %{check}=UNKNOWN
@save
def unsupported(x):
    # UNKNOWN: scripts.py:[[#@LINE+1]]:{{.*}}error: {{.*}}linalg_pinv
    a = torch.linalg.pinv(x)
    # UNKNOWN: scripts.py:[[#@LINE+1]]:{{.*}}error: {{.*}}nonzero
    b = torch.nonzero(x)
    return a, b


# RUN: not %{import} %t/mismatch.pt 2>&1 | %{check}=MISMATCH
@save
def mismatch(x):
    # MISMATCH: scripts.py:[[#@LINE+1]]:{{.*}}error:
    return x @ x


# Locations survive the text, so a later pass points here too.
# RUN: %{import} %t/names.pt --names=row,column | not qt-opt --qtensor-infer-names 2>&1 | %{check}=NAMES
@save
def names(x):
    square = x[:, :2]
    # NAMES: scripts.py:[[#@LINE+1]]:{{.*}}error: {{.*}}row{{.*}}column
    return square + square.t()


# RUN: not %{import} --input=2xf32 %t/loop.pt 2>&1 | %{check}=INPUTS
# INPUTS: error: {{.*}}1 input
# RUN: not %{import} %s 2>&1 | %{check}=ARCHIVE
# ARCHIVE: error: {{.*}}TorchScript
