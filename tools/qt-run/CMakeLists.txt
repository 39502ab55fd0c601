# Like the runtime, qt-run needs neither LLVM nor PyTorch.
add_library(QTensorNpy STATIC Npy.cpp)
target_include_directories(QTensorNpy INTERFACE .)
target_link_libraries(QTensorNpy PUBLIC QTensorRuntime)

add_executable(qt-run SampleInputs.cpp Timing.cpp qt-run.cpp)
target_link_libraries(qt-run PRIVATE QTensorNpy)
target_compile_definitions(qt-run PRIVATE QTENSOR_VERSION="${PROJECT_VERSION}")
qtensor_make_portable(qt-run)
qtensor_install(qt-run Runtime)
