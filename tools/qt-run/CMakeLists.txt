# Like the runtime, qt-run needs neither LLVM nor PyTorch.
add_executable(qt-run Npy.cpp Timing.cpp qt-run.cpp)
target_link_libraries(qt-run PRIVATE QTensorRuntime)
