find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(grammar main.cpp grammar/bench.cpp grammar/diagnosis.cpp grammar/links.cpp)
add_executable(uroce
  ${grammar}
  # One file a subcommand
  commands/bench.cpp commands/capture.cpp commands/doctor.cpp commands/env.cpp commands/fault.cpp
  commands/hand_over.cpp commands/link_add.cpp commands/link_del.cpp commands/link_show.cpp
  commands/ping.cpp commands/run.cpp commands/stat.cpp
  # The parts of the larger ones
  bench/child.cpp bench/host.cpp bench/presentation.cpp bench/remote.cpp bench/results.cpp
  bench/testbed.cpp bench/tools.cpp
  capture/output.cpp capture/pcapng.cpp capture/rings.cpp
  doctor/host.cpp doctor/ports.cpp
  stat/json.cpp stat/prometheus.cpp stat/rates.cpp stat/sample.cpp stat/text.cpp stat/watch_text.cpp
  # What they share
  link/connection.cpp link/launcher.cpp link/report.cpp link/view.cpp
  system/installation.cpp system/process.cpp system/waiting.cpp table.cpp)
uroce_publish_headers(uroce PRIVATE)
target_link_libraries(uroce PRIVATE
  host_abi link_settings report CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json toml_file)
set_source_files_properties(main.cpp bench/host.cpp PROPERTIES
  COMPILE_DEFINITIONS UROCE_VERSION="${PROJECT_VERSION}")
# These only parse, and take half as long to compile this way.
set_source_files_properties(${grammar} bench/results.cpp PROPERTIES
  COMPILE_OPTIONS -O0)
