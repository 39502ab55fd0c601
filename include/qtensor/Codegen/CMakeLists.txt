qtensor_tablegen(Passes.td Passes.h.inc "-gen-pass-decls -name Codegen")
add_subdirectory(Targets/CUDA)
add_subdirectory(Targets/Micro)
