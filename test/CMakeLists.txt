configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

# A C program, which also shows that the runtime's header is plain C.
add_executable(qt-capi-test CAPI/runtime.c)
set_target_properties(qt-capi-test PROPERTIES C_STANDARD 99)
target_link_libraries(qt-capi-test PRIVATE QTensorRuntime)

add_executable(qt-resources-test CAPI/resources.c)
target_link_libraries(qt-resources-test PRIVATE QTensorRuntime)

add_subdirectory(SoftwareGPU)
