# The scripts import the package from the build, so there is nothing else to make.
if(TARGET kedge_python)
  add_custom_target(python)
  add_dependencies(python kedge_python)
else()
  file(APPEND "${left_out}" "python needs Python 3.11 or later with its headers, and this build has none.\n")
endif()
