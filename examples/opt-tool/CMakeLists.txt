cmake_minimum_required(VERSION 3.26)
project(BitsOpt LANGUAGES C CXX)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)

find_package(QTensor REQUIRED COMPONENTS Compiler)

add_executable(bits-opt bits-opt.cpp)
target_link_libraries(bits-opt PRIVATE QTensor::Compiler)
