# `uroce lab`: the tester, its procedures, and the program that runs a plan.
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

# These are off the frames' path, and take half as long to compile this way.
set(run_once
  plan/checks.cpp
  plan/expectations.cpp
  plan/phases.cpp
  plan/plan.cpp
  plan/ports.cpp
  plan/tests.cpp
  results/calibration_file.cpp
  results/coverage.cpp
  results/html.cpp
  results/json.cpp
  results/junit.cpp
  results/run.cpp
  results/text.cpp
  rotation/attempts.cpp
  rotation/evidence.cpp
  rotation/examiner.cpp
  rotation/summary.cpp
  rotation/turns.cpp)
set_source_files_properties(${run_once} PROPERTIES COMPILE_OPTIONS -O0)

# All that needs no I/O.
add_library(lab_tester STATIC
  beds/virtual_bed.cpp
  ${run_once}
  procedures/baseline.cpp
  procedures/calibration.cpp
  procedures/curve_fit.cpp
  procedures/ecn_curve.cpp
  procedures/go_back_n.cpp
  procedures/headroom.cpp
  procedures/incast.cpp
  procedures/mark_survey.cpp
  procedures/pause_storms.cpp
  procedures/port_rate.cpp
  procedures/preflight.cpp
  procedures/priorities.cpp
  procedures/procedure.cpp
  procedures/queue_shares.cpp
  procedures/session.cpp
  procedures/timeline.cpp
  procedures/trial.cpp
  procedures/watchdog.cpp
  rotation/side_by_side.cpp
  tester/observation.cpp
  tester/storm.cpp
  tester/streams.cpp
  tester/tester_port.cpp
  tester/transport.cpp)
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

add_executable(uroce-lab
  beds/poller.cpp
  beds/ranks.cpp
  beds/real_bed.cpp
  program/calibrate.cpp
  program/command.cpp
  program/interruptions.cpp
  program/main.cpp
  program/options.cpp
  program/report_files.cpp
  program/run.cpp
  program/workbench.cpp)
target_link_libraries(uroce-lab PRIVATE lab_tester ports CLI11::CLI11 Threads::Threads ${CMAKE_DL_LIBS})
set_source_files_properties(program/calibrate.cpp program/options.cpp program/report_files.cpp
  program/run.cpp PROPERTIES COMPILE_OPTIONS -O0)
if(mpi_FOUND)
  add_dependencies(uroce-lab uroce-lab-mpi)
endif()
