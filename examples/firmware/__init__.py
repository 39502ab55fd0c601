"""A model in a bare-metal program, and the emulated boards that run it."""
