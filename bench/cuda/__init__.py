"""Checks and timings on a GPU, from files compiled elsewhere. Run `python -m bench.cuda --help`."""
