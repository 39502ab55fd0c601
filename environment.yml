name: qtensor
channels: [conda-forge]
dependencies:
  - python=3.12
  # The compiler
  - mlir=21.1.8
  - llvmdev=21.1.8
  - llvm-tools=21.1.8
  - clangxx=21.1.8
  - lld=21.1.8
  - cmake
  - ninja
  - ccache
  - zlib
  - zstd
  - libxml2-devel
  - flatbuffers
  - xxhash
  - nanobind
  - pytorch=2.13.0=cpu_mkl*
  - numpy
  - array-api-compat
  - filelock
  - matplotlib-base
  - safetensors
  # The wheel
  - scikit-build-core
  - patchelf
  # The demo and the benchmark
  - torchvision=0.28.0=cpu*
  - timm
  - scikit-image
  - rich
  - pip
  # Tests and linters
  - lit
  - pytest
  - pytest-xdist
  - hypothesis
  - cuda-nvcc-tools
  - qemu-execve-aarch64
  - sysroot_linux-aarch64
  - libgcc-devel_linux-aarch64
  - libstdcxx-devel_linux-aarch64
  - scikit-learn
  - clang-tools=21.1.8
  - ruff
  - mypy
