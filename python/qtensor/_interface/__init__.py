"""What goes into and comes out of a compiled model. Importing this needs only NumPy."""
