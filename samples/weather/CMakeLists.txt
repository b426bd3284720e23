# A live graph moves to variants of its kernels once they are ready, and a variant may fuse other multiplications and
# additions. With none fused, the bits depend neither on that moment nor on the ranks.
function(complete_weather target strip)
  if(TARGET ${target})
    target_sources(${target} PRIVATE ${strip})
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:--fmad=false>)
  endif()
endfunction()

complete_weather(weather alone.cpp)
complete_weather(weather_on_cpu alone.cpp)
complete_weather(weather_ranks ranks.cpp)
complete_weather(weather_ranks_on_cpu ranks.cpp)
