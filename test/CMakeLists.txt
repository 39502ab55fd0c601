configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

add_subdirectory(CAPI)
add_subdirectory(Runtime)
add_subdirectory(SoftwareGPU)
add_subdirectory(TestRuntime)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  add_subdirectory(Fuzz)
endif()
