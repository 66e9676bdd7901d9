find_package(GTest REQUIRED)
include(GoogleTest)

add_subdirectory(common)
add_subdirectory(dpdk_app)
add_subdirectory(fuzz)
add_subdirectory(host_abi)
add_subdirectory(iwarp_engine)
add_subdirectory(ports)
add_subdirectory(roce_engine)
add_subdirectory(sim/fabric)
add_subdirectory(simulation)
add_subdirectory(verbs_core)
add_subdirectory(verbs_provider/cm)

# Each file of pytest tests is one ctest test. Debian's own Python is the one that has pyverbs.
file(GLOB_RECURSE pytest_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} test_*.py)
foreach(file IN LISTS pytest_files)
  add_test(NAME ${file} COMMAND /usr/bin/python3 -B -m pytest ${file}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${file} PROPERTIES
    ENVIRONMENT UROCE_BUILD_DIR=${PROJECT_BINARY_DIR} TIMEOUT 900)
endforeach()
set_tests_properties(packaging/test_clean_debian.py packaging/test_container.py packaging/test_tarball.py
  lab/test_false_passes.py lab/test_real_time.py lab/test_rotation.py lab/test_verdicts.py
  PROPERTIES TIMEOUT 7200)
set_tests_properties(packaging/test_fresh_clone.py PROPERTIES TIMEOUT 14400)

add_subdirectory(verbs_provider)
add_subdirectory(endurance)
