# ctypes loads the shared library, so there is nothing else to build.
add_custom_target(python)
add_dependencies(python kedge)
