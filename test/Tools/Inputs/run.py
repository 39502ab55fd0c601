"""Runs a model with qt-run, and prints a line for each result.

Usage: run.py MODEL.qtm [DTYPE:JSON ...], as in run.py add.qtm 'float32:[1, 2]' int8:3
"""

import json
import subprocess
import sys
import tempfile

import numpy as np

model, *inputs = sys.argv[1:]
info = subprocess.check_output(["qt-run", model, "--info"], text=True)
with tempfile.TemporaryDirectory() as folder:
    command = ["qt-run", model, "--threads=1"]
    for index, argument in enumerate(inputs):
        dtype, elements = argument.split(":")
        np.save(f"{folder}/input{index}.npy", np.array(json.loads(elements), dtype))
        command.append(f"--input={folder}/input{index}.npy")
    outputs = [f"{folder}/output{index}.npy" for index in range(info.count("\noutput "))]
    if status := subprocess.call([*command, *(f"--output={path}" for path in outputs)]):
        sys.exit(status)
    for array in map(np.load, outputs):
        print(f"{array.dtype}:{array.tolist()}")
