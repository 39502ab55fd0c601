"""The built-in backends. Each module imports its library, and is itself imported on first use."""
