# Only a sanitized build has libFuzzer. Any other knows these files for the linter's sake.
function(add_fuzzer name brief_runs)
  set(target ${name}_fuzzer)
  add_executable(${target} EXCLUDE_FROM_ALL ${target}.cpp)
  uroce_publish_headers(${target} PRIVATE)
  target_link_libraries(${target} PRIVATE engine_test_support ${ARGN})
  if(UROCE_SANITIZE)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer)
    add_test(NAME fuzz.${name} COMMAND ${target} -seed=1 -runs=${brief_runs} -len_control=0
             -max_len=512 -timeout=60 -verbosity=0)
  endif()
endfunction()

add_library(fuzzed_engines STATIC EXCLUDE_FROM_ALL engines.cpp ../roce_engine/support/frames.cpp)
uroce_publish_headers(fuzzed_engines PRIVATE)
find_package(ZLIB REQUIRED)
target_link_libraries(fuzzed_engines PUBLIC engine_test_support ZLIB::ZLIB)

add_fuzzer(frames 5000 fuzzed_engines)
target_sources(frames_fuzzer PRIVATE selective_forgery.cpp)
add_fuzzer(rings 5000 fuzzed_engines)
add_fuzzer(cm 20000 nic)
add_fuzzer(control 2000 nic)

if(UROCE_SANITIZE)
  foreach(guiding IN ITEMS verbs_core roce_engine nic_clients nic)
    target_compile_options(${guiding} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
endif()
