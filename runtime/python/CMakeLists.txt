# The Python package. It can be imported from this folder of the build, and pyproject.toml makes a wheel of it.
if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
else()
  find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
endif()
if(NOT Python_FOUND)
  message(STATUS "kedge: no Python package (it needs KEDGE_PYTHON=ON, and Python 3.11 or later with its headers)")
  return()
endif()

# The extension keeps to the stable ABI, so one build serves every later Python. It contains the library and exports its
# functions, which is where ctypes finds them.
set(package "${CMAKE_CURRENT_BINARY_DIR}/kedge")
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map")
add_library(kedge_python MODULE native/calls.c native/closing.c native/module.c native/run.c)
set_target_properties(kedge_python PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so C_VISIBILITY_PRESET hidden
                                              LIBRARY_OUTPUT_DIRECTORY "${package}" LINK_DEPENDS "${exports}"
                                              INSTALL_RPATH "$ORIGIN/libs")
target_link_libraries(kedge_python PRIVATE kedge::static Python::Module Threads::Threads)
target_link_options(kedge_python PRIVATE "LINKER:--version-script=${exports}" "LINKER:-Bsymbolic-functions")

file(MAKE_DIRECTORY "${package}")
file(GLOB modules CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/kedge" kedge/*.py)
foreach(module IN LISTS modules)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/kedge/${module}" "${package}/${module}" SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS kedge_python LIBRARY DESTINATION kedge COMPONENT python)
  # Many machines with a GPU have no libuv, so the wheel brings the one that it was built with.
  list(GET KEDGE_UV_LINK_LIBRARIES 0 libuv)
  file(REAL_PATH "${libuv}" libuv)
  install(FILES "${libuv}" DESTINATION kedge/libs RENAME libuv.so.1 COMPONENT python)
endif()
