# A packet passes through a dozen files of two libraries, and small ones gain most from inlining
# across them.
function(uroce_optimise_packet_path target)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE -O3 -flto=auto)
    target_link_options(${target} INTERFACE -flto=auto)
  endif()
endfunction()
