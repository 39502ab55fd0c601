# The runtime exports only its C API, so this compiles the source again.
add_executable(qt-quota-test
  quota.cpp ${PROJECT_SOURCE_DIR}/lib/Runtime/CPU/Quota.cpp)
