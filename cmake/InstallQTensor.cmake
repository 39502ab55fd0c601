# What `cmake --install` gives. It has two components: Runtime, which needs no
# LLVM, and Compiler.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Installs `target`, and exports it as QTensor::Name.
function(qtensor_install target component)
  string(REGEX REPLACE "^QTensor" "" name ${target})
  # One search path serves both trees. To leave room for another, CMake would
  # add empty entries, which mean the working directory.
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name}
    BUILD_WITH_INSTALL_RPATH ON
    INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../${CMAKE_INSTALL_LIBDIR}")
  if(component STREQUAL Compiler)
    # MLIR and LibTorch stay where they are.
    set_target_properties(${target} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  install(TARGETS ${target} EXPORT QTensor${component}Targets
    COMPONENT ${component}
    LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
endfunction()

# Lets `target` run on a machine, or in a process, with an older libstdc++.
function(qtensor_make_portable target)
  if(QTENSOR_STATIC_LIBSTDCXX AND NOT QTENSOR_SANITIZERS)
    target_link_options(${target} PRIVATE -static-libstdc++ LINKER:--gc-sections
      $<$<CONFIG:Release>:LINKER:--strip-debug>)
  endif()
endfunction()

# Installs the headers of the components in ARGN, and the files that
# find_package(QTensor) reads.
function(qtensor_install_package)
  set(package ${CMAKE_INSTALL_LIBDIR}/cmake/QTensor)
  foreach(component ${ARGN})
    install(EXPORT QTensor${component}Targets NAMESPACE QTensor::
      DESTINATION ${package} COMPONENT ${component})
  endforeach()
  configure_package_config_file(cmake/QTensorConfig.cmake.in
    cmake/QTensorConfig.cmake INSTALL_DESTINATION ${package})
  write_basic_package_version_file(cmake/QTensorConfigVersion.cmake
    COMPATIBILITY AnyNewerVersion)
  install(FILES
    ${PROJECT_BINARY_DIR}/cmake/QTensorConfig.cmake
    ${PROJECT_BINARY_DIR}/cmake/QTensorConfigVersion.cmake
    DESTINATION ${package} COMPONENT Runtime)
  install(FILES include/qtensor-c/Runtime.h
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/qtensor-c COMPONENT Runtime)
  if(NOT Compiler IN_LIST ARGN)
    return()
  endif()
  install(FILES cmake/GCCTypeIDs.h DESTINATION ${package} COMPONENT Compiler)
  install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/
    TYPE INCLUDE COMPONENT Compiler
    FILES_MATCHING PATTERN *.h PATTERN *.h.inc PATTERN *.td
    PATTERN CMakeFiles EXCLUDE PATTERN Runtime EXCLUDE
    PATTERN TorchScript.h EXCLUDE)
endfunction()
