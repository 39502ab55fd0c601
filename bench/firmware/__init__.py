"""Counts the instructions of small networks on emulated microcontrollers."""
