include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *.c)
list(FILTER sources EXCLUDE REGEX "^(mpi|nccl|python)/")
if(NOT KEDGE_HAVE_CUDA)
  list(FILTER sources EXCLUDE REGEX "^backend/cuda/")
endif()
set(dependencies PkgConfig::KEDGE_UV PkgConfig::KEDGE_COMPRESSION Threads::Threads m)

# Both libraries are made of these objects. Tests of the internals link them directly.
add_library(kedge_objects OBJECT ${sources})
set_target_properties(kedge_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden
                                               INTERPROCEDURAL_OPTIMIZATION OFF)
target_include_directories(kedge_objects PUBLIC . "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(kedge_objects PUBLIC KEDGE_VERSION="${PROJECT_VERSION}")
target_link_libraries(kedge_objects PUBLIC ${dependencies})
if(KEDGE_HAVE_CUDA)
  # Headers only: the driver is loaded at run time, so that the library starts on any machine.
  target_include_directories(kedge_objects SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(kedge_objects PUBLIC KEDGE_HAVE_CUDA)
endif()

set(version_script "${CMAKE_CURRENT_SOURCE_DIR}/package/kedge.map")
function(set_shared_library_rules library)
  set_target_properties(${library} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                                              LINK_DEPENDS "${version_script}")
  target_link_options(${library} PRIVATE "LINKER:--version-script=${version_script}")
  if(NOT KEDGE_SANITIZE) # clang leaves a sanitizer's symbols for the program to bring
    target_link_options(${library} PRIVATE "LINKER:--no-undefined")
  endif()
endfunction()
add_library(kedge SHARED $<TARGET_OBJECTS:kedge_objects>)
set_shared_library_rules(kedge)

# An archive ignores visibility. Merged into one object, the internal names can be local, and so clash with no user's.
set(merged "${CMAKE_CURRENT_BINARY_DIR}/kedge.o")
add_custom_command(
  OUTPUT "${merged}"
  COMMAND "${CMAKE_LINKER}" -r -o "${merged}" "$<TARGET_OBJECTS:kedge_objects>"
  COMMAND "${CMAKE_OBJCOPY}" --localize-hidden "${merged}"
  DEPENDS kedge_objects "$<TARGET_OBJECTS:kedge_objects>"
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(kedge_static STATIC "${merged}")
set_target_properties(kedge_static PROPERTIES OUTPUT_NAME kedge EXPORT_NAME static LINKER_LANGUAGE C)

foreach(library kedge kedge_static)
  target_include_directories(${library} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
                                                  "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
  target_link_libraries(${library} PRIVATE "$<BUILD_INTERFACE:${dependencies}>")
endforeach()
add_library(kedge::kedge ALIAS kedge)
add_library(kedge::static ALIAS kedge_static)

# Every installed file finds the others from where it lies, so the tree can be moved.
set(cmake_dir "${CMAKE_INSTALL_LIBDIR}/cmake/kedge")
file(RELATIVE_PATH pc_to_include "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
configure_file(package/kedge.pc.in kedge.pc @ONLY)
configure_file(package/kedge-config.cmake.in kedge-config.cmake @ONLY)
write_basic_package_version_file(kedge-config-version.cmake COMPATIBILITY SameMinorVersion)

install(TARGETS kedge kedge_static EXPORT kedge-targets)
install(EXPORT kedge-targets NAMESPACE kedge:: DESTINATION "${cmake_dir}")
install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/" TYPE INCLUDE PATTERN mpi.h EXCLUDE PATTERN nccl.h EXCLUDE)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kedge-config.cmake" "${CMAKE_CURRENT_BINARY_DIR}/kedge-config-version.cmake"
        DESTINATION "${cmake_dir}")
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kedge.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")

# add_component(NAME DEPENDENCY SOURCE...): the library kedge::NAME, which is installed on its own and is in no package.
# Its sources include a hidden copy of what it needs of base/, since the core library exports only the public API.
function(add_component name dependency)
  set(library kedge_${name})
  add_library(${library} SHARED ${ARGN})
  add_library(kedge::${name} ALIAS ${library})
  set_target_properties(${library} PROPERTIES OUTPUT_NAME kedge-${name} EXPORT_NAME ${name} C_VISIBILITY_PRESET hidden
                                              INSTALL_RPATH "$ORIGIN")
  set_shared_library_rules(${library})
  target_include_directories(${library} PRIVATE "${PROJECT_SOURCE_DIR}/runtime")
  target_compile_definitions(${library} PRIVATE KEDGE_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${library} PUBLIC kedge ${dependency} PRIVATE PkgConfig::KEDGE_UV Threads::Threads)

  configure_file("${PROJECT_SOURCE_DIR}/runtime/package/kedge-${name}.pc.in" kedge-${name}.pc @ONLY)
  install(TARGETS ${library} EXPORT kedge-${name}-targets COMPONENT ${name})
  install(EXPORT kedge-${name}-targets NAMESPACE kedge:: DESTINATION "${cmake_dir}" COMPONENT ${name})
  install(FILES "${PROJECT_SOURCE_DIR}/include/kedge/${name}.h" DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/kedge"
          COMPONENT ${name})
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/kedge-${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig"
          COMPONENT ${name})
endfunction()

if(KEDGE_HAVE_MPI)
  add_subdirectory(mpi)
endif()
if(KEDGE_HAVE_NCCL)
  add_subdirectory(nccl)
endif()
if(KEDGE_PYTHON AND NOT KEDGE_SANITIZE) # Python was built without a sanitizer, and cannot load one.
  add_subdirectory(python)
endif()
