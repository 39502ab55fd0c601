"""Whole networks on a CPU, beside other int8 engines: `./dev bench peers`."""
