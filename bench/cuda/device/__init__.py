"""What runs on the GPU's machine, with the runtime, NumPy, torch and torchvision alone."""
