# The engine's end of a CQ is compiled again here, since ThreadSanitizer must see both ends.
add_executable(rings_test rings_test.cpp ${PROJECT_SOURCE_DIR}/verbs_core/queues/completion_queue.cpp)
target_include_directories(rings_test PRIVATE
  $<TARGET_PROPERTY:engine_test_support,INTERFACE_INCLUDE_DIRECTORIES>)
# GCC warns that the sanitizer does not model fences. No data here is published by one.
target_compile_options(rings_test PRIVATE -fsanitize=thread $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>)
target_link_options(rings_test PRIVATE -fsanitize=thread)
target_link_libraries(rings_test PRIVATE GTest::gtest_main Threads::Threads)
# This sanitizer cannot start under the wider address randomisation of recent kernels.
add_test(NAME rings COMMAND setarch --addr-no-randomize $<TARGET_FILE:rings_test>)
set_tests_properties(rings PROPERTIES TIMEOUT 120)
