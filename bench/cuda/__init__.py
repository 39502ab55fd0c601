"""Checks and timings on a GPU, from files compiled elsewhere. Run `./dev bench gpu --help`."""
