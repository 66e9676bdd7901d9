pkg_check_modules(rdmacm REQUIRED IMPORTED_TARGET librdmacm libibverbs)

add_verbs_test(endurance_test
  conversation.cpp isolation_test.cpp killed_clients_test.cpp scribbler_test.cpp soak_test.cpp
  watching.cpp)
set_tests_properties(endurance_test PROPERTIES TIMEOUT 2400)
uroce_publish_headers(endurance_test PRIVATE)
target_link_libraries(endurance_test PRIVATE PkgConfig::rdmacm)
