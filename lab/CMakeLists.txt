# `uroce lab`: the tester, its procedures, and the program that runs a plan.

# These are off the frames' path, and take half as long to compile this way.
file(GLOB run_once CONFIGURE_DEPENDS plan/*.cpp results/*.cpp rotation/*.cpp)
list(FILTER run_once EXCLUDE REGEX side_by_side)
set_source_files_properties(${run_once} PROPERTIES COMPILE_OPTIONS -O0)

# All that needs no I/O.
file(GLOB sources CONFIGURE_DEPENDS plan/*.cpp procedures/*.cpp results/*.cpp rotation/*.cpp tester/*.cpp)
add_library(lab_tester STATIC ${sources} beds/virtual_bed.cpp)
uroce_publish_headers(lab_tester PUBLIC)
target_link_libraries(lab_tester PUBLIC sim_fabric report fmt::fmt Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json)
set_source_files_properties(results/html.cpp results/json.cpp PROPERTIES
  COMPILE_DEFINITIONS UROCE_VERSION="${PROJECT_VERSION}")

# With no MPI to build against, only plans for one machine can run.
pkg_check_modules(mpi IMPORTED_TARGET mpi-c)
if(mpi_FOUND)
  add_library(uroce-lab-mpi MODULE beds/mpi_ranks.cpp)
  target_include_directories(uroce-lab-mpi PRIVATE
    $<TARGET_PROPERTY:lab_tester,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_definitions(uroce-lab-mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  target_link_libraries(uroce-lab-mpi PRIVATE PkgConfig::mpi)
  set_target_properties(uroce-lab-mpi PROPERTIES
    PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/uroce)
endif()

file(GLOB program CONFIGURE_DEPENDS program/*.cpp)
add_executable(uroce-lab ${program} beds/poller.cpp beds/ranks.cpp beds/real_bed.cpp)
target_link_libraries(uroce-lab PRIVATE lab_tester ports CLI11::CLI11 Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(program/calibrate.cpp program/options.cpp program/report_files.cpp
  program/run.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(mpi_FOUND)
  add_dependencies(uroce-lab uroce-lab-mpi)
endif()
