# runtime/ptx: a Criterion suite, a tool that shows what becomes of a file's kernels, and checks with ptxas.

add_executable(ptx_tool tool.c)
target_link_libraries(ptx_tool PRIVATE kedge_objects ${CMAKE_DL_LIBS})

add_library(ptx_handmade_library MODULE kernels/library.c)
target_link_options(ptx_handmade_library PRIVATE -s)

add_executable(ptx_suite fuzz.c suite/analysis.c suite/checked.c suite/damage.c suite/finding.c suite/rewriting.c
                         suite/suite.c)
target_include_directories(ptx_suite PRIVATE .)
target_compile_definitions(ptx_suite PRIVATE "HANDMADE_LIBRARY=\"$<TARGET_FILE:ptx_handmade_library>\""
                                             "MANUAL_PAGE=\"${PROJECT_SOURCE_DIR}/docs/rewriting.md\"")
target_link_libraries(ptx_suite PRIVATE kedge_objects criterion ${CMAKE_DL_LIBS})
target_link_options(ptx_suite PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
add_dependencies(ptx_suite ptx_handmade_library)
optimize_lightly(ptx_suite)
add_test(NAME ptx.suite COMMAND ptx_suite)

if(NOT KEDGE_HAVE_CUDA)
  return()
endif()

# nvcc(OUTPUT SOURCE OPTION...): these options are what is tested, so the project's own flags must stay out.
function(nvcc output source)
  add_custom_command(
    OUTPUT ${output}
    COMMAND "${CMAKE_CUDA_COMPILER}" "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o ${output} -MD -MF ${output}.d ${ARGN}
    DEPENDS ${source} ${nvcc_inputs}
    DEPFILE ${output}.d
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

set(library_options -shared -Xcompiler=-fPIC -Xlinker=-s)
nvcc(features.fatbin kernels/features.cu -fatbin -arch=sm_90)
nvcc(tuned.fatbin kernels/unit.cu -fatbin -arch=sm_90a -lineinfo -Xptxas=-w,-fmad=false -maxrregcount=40
     -Xfatbin=-compress-all)
nvcc(debug.fatbin kernels/unit.cu -fatbin -arch=sm_90 -G)
nvcc(unoptimized.fatbin kernels/unit.cu -fatbin -arch=sm_90 -Xptxas=-O0 -Xfatbin=-compress=false)
nvcc(with_variable.cubin kernels/unit.cu -cubin -arch=sm_90)
nvcc(without_variable.cubin kernels/unit.cu -cubin -arch=sm_90 -DUNIT=1)
nvcc(relocatable.so kernels/unit.cu ${library_options} -arch=sm_90 -rdc=true)
nvcc(second_unit.o kernels/unit.cu -c -Xcompiler=-fPIC -DUNIT=1)
set(nvcc_inputs second_unit.o)
nvcc(two_units.so kernels/unit.cu ${library_options} second_unit.o)
unset(nvcc_inputs)
add_custom_target(ptx_kernels DEPENDS features.fatbin tuned.fatbin debug.fatbin unoptimized.fatbin with_variable.cubin
                                      without_variable.cubin relocatable.so two_units.so)

find_program(KEDGE_PTXAS ptxas HINTS "${CUDAToolkit_BIN_DIR}" REQUIRED)
target_sources(ptx_suite PRIVATE suite/compiled.c)
target_compile_definitions(ptx_suite PRIVATE "PTXAS=\"${KEDGE_PTXAS}\"" "BUILT_KERNELS=\"${CMAKE_CURRENT_BINARY_DIR}\"")
add_dependencies(ptx_suite ptx_kernels)

# What follows tests the text that is written, which a sanitizer does not change.
if(KEDGE_SANITIZE)
  return()
endif()

# This and the ptx_compare programs are for compare.py. They need a GPU, and are built only on request.
add_library(ptx_swap MODULE EXCLUDE_FROM_ALL swap.cpp)
target_link_libraries(ptx_swap PRIVATE kedge_objects CUDA::toolkit ${CMAKE_DL_LIBS})

# This one measures what check mode costs, and is built only on request too.
add_executable(check_cost EXCLUDE_FROM_ALL check_cost.cu)
target_link_libraries(check_cost PRIVATE kedge::static)

set(corpus_default)
set(corpus_sm_90 -arch=sm_90 -DCORPUS_FOR_SM_90)
foreach(flags default sm_90)
  nvcc(corpus_${flags}.ptx kernels/corpus.cu -ptx ${corpus_${flags}})
  nvcc(corpus_${flags}.o kernels/corpus.cu -c ${corpus_${flags}})
  add_executable(ptx_compare_${flags} EXCLUDE_FROM_ALL compare.cpp swap.cpp corpus_${flags}.o)
  target_link_libraries(ptx_compare_${flags} PRIVATE kedge_objects CUDA::cudart_static ${CMAKE_DL_LIBS})
endforeach()
add_custom_target(ptx_corpus ALL DEPENDS corpus_default.ptx corpus_sm_90.ptx)

set(assemble python3 "${CMAKE_CURRENT_SOURCE_DIR}/assemble.py" "${KEDGE_PTXAS}")
add_test(NAME ptx.corpus COMMAND ${assemble} corpus "$<TARGET_FILE:ptx_tool>" corpus_default.ptx corpus_sm_90.ptx)
add_test(NAME ptx.builtins COMMAND ${assemble} builtins "$<TARGET_FILE:kedge_suites_double>" --jobs 4)
set(on_double KEDGE_BACKEND=cuda "LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_double>")
set_tests_properties(ptx.builtins PROPERTIES ENVIRONMENT "${on_double};KEDGE_VERIFY=1;DOUBLE_SEED=3" COST 30)
