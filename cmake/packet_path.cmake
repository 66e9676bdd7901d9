# A packet passes through a dozen files of two libraries, and small ones gain most from inlining
# across them.
function(uroce_optimise_packet_path target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE -O3 -flto=auto)
    target_link_options(${target} INTERFACE -flto=auto)
  endif()
  # PREFETCHW does nothing on a processor that lacks it.
  if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
    target_compile_options(${target} PUBLIC -mprfchw)
  endif()
endfunction()
