cmake_minimum_required(VERSION 3.20)
project(RunModel LANGUAGES C)

find_package(QTensor REQUIRED COMPONENTS Runtime)

add_executable(run-model run-model.c)
target_link_libraries(run-model PRIVATE QTensor::Runtime)

add_executable(generate generate.c)
target_link_libraries(generate PRIVATE QTensor::Runtime)
