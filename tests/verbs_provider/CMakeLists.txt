# These tests are ordinary verbs programs: they link to the system's libibverbs, and their run path
# makes the loader find the provider in its place.
pkg_check_modules(IBVERBS REQUIRED IMPORTED_TARGET libibverbs)

add_library(verbs_test_support STATIC
  support/endpoint.cpp support/link_process.cpp support/process.cpp)
uroce_publish_headers(verbs_test_support PUBLIC)
target_link_libraries(verbs_test_support
  PUBLIC host_abi GTest::gtest_main PkgConfig::IBVERBS PRIVATE nlohmann_json::nlohmann_json)
target_compile_definitions(verbs_test_support PRIVATE UROCED="$<TARGET_FILE:uroced>")
target_compile_options(verbs_test_support PUBLIC -O0)

# One process runs all the cases of a program, which then share a link.
function(add_verbs_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE verbs_test_support)
  set_target_properties(${name} PROPERTIES
    BUILD_RPATH $<TARGET_FILE_DIR:verbs_provider>
    RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(${name} verbs_provider uroced)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_verbs_test(verbs_test
  datapath/cores_test.cpp datapath/faults_test.cpp datapath/short_messages_test.cpp
  datapath/transports_test.cpp
  link/processes_test.cpp link/sharing_test.cpp link/stopped_link_test.cpp
  objects/device_test.cpp objects/events_test.cpp objects/limits_test.cpp objects/queues_test.cpp
  objects/regions_test.cpp)
# Apart from the rest, since these stand in for functions of the C library.
add_verbs_test(verbs_interposing_test objects/costs_test.cpp link/resizing_test.cpp)

add_verbs_test(verbs_memory_test
  memory/buffers_test.cpp memory/kinds_test.cpp memory/many_files_test.cpp memory/meaning_test.cpp
  memory/unmapping_test.cpp)
add_library(unloadable MODULE support/unloadable.cpp)
add_dependencies(verbs_memory_test unloadable)
target_compile_definitions(verbs_memory_test PRIVATE
  TEST_FOLDER="${CMAKE_CURRENT_BINARY_DIR}" UNLOADABLE_LIBRARY="$<TARGET_FILE:unloadable>")
# Again under another allocator, and with UCX's hooks in place before ours.
foreach(library libjemalloc.so.2 libucs.so.0)
  add_test(NAME verbs_memory_test.${library} COMMAND verbs_memory_test)
  set_tests_properties(verbs_memory_test.${library} PROPERTIES TIMEOUT 600
    ENVIRONMENT "LD_PRELOAD=${library};GTEST_FILTER=RegisteredMemory.*:Unmapping*"
    FAIL_REGULAR_EXPRESSION "cannot be preloaded")
endforeach()

# The front looks for the real library beside itself, so in this folder it finds an imitation.
set(hca_folder ${CMAKE_CURRENT_BINARY_DIR}/with_hca)
add_library(imitation_hca MODULE support/imitation_hca.cpp)
set_target_properties(imitation_hca PROPERTIES
  OUTPUT_NAME ibverbs-real SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${hca_folder})
add_custom_command(TARGET imitation_hca POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
  $<TARGET_FILE:verbs_provider> ${hca_folder}/libibverbs.so.1
  COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:provider_code> ${hca_folder}/liburoce.so)
add_verbs_test(verbs_front_test attach/front_test.cpp)
add_dependencies(verbs_front_test imitation_hca)
set_target_properties(verbs_front_test PROPERTIES BUILD_RPATH ${hca_folder})
target_compile_definitions(verbs_front_test PRIVATE
  PROVIDER_FOLDER="$<TARGET_FILE_DIR:verbs_provider>")
