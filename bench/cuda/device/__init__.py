"""What runs on the GPU's machine, which has the runtime and no compiler."""
