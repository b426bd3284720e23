# Flags for kedge's own folders. They are directory properties, so a parent project sees none of them.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
add_compile_definitions("$<$<COMPILE_LANGUAGE:C>:_GNU_SOURCE>")

# A descriptor leaves out the fields that take their default, as in `.grid = {4}`.
set(host_flags -Wall -Wextra -Wno-missing-field-initializers)
# A variable may take its type's name, as in `arena *arena`, which gcc's plain -Wshadow refuses.
add_compile_options("$<$<COMPILE_LANG_AND_ID:C,GNU>:-Wshadow=local>"
                    "$<$<OR:$<COMPILE_LANG_AND_ID:C,Clang>,$<COMPILE_LANGUAGE:CXX>>:-Wshadow>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wshadow>")
if(KEDGE_WERROR)
  list(APPEND host_flags -Werror)
  add_compile_options("$<$<COMPILE_LANGUAGE:CUDA>:-Werror=all-warnings>")
endif()

string(REPLACE "," ";" sanitizers "${KEDGE_SANITIZE}")
if(sanitizers)
  list(TRANSFORM sanitizers PREPEND -fsanitize=)
  list(APPEND host_flags ${sanitizers} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  if(NOT CMAKE_BUILD_TYPE STREQUAL Debug) # which has its own level of debugging information
    list(APPEND host_flags -g)
  endif()
  add_link_options(${sanitizers})
endif()

# The code that nvcc hands to the host compiler is not pedantic.
list(JOIN host_flags "," nvcc_host_flags)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${host_flags};-Wpedantic>"
                    "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=${nvcc_host_flags}>")
