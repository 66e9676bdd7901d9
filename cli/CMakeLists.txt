find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(uroce
  main.cpp
  # One file a subcommand
  env.cpp link_add.cpp link_del.cpp link_show.cpp run.cpp stat.cpp
  # What they share
  installation.cpp launcher.cpp link.cpp link_report.cpp process.cpp table.cpp view.cpp)
uroce_publish_headers(uroce PRIVATE)
target_link_libraries(uroce PRIVATE host_abi CLI11::CLI11 nlohmann_json::nlohmann_json)
set_source_files_properties(main.cpp PROPERTIES
  COMPILE_DEFINITIONS UROCE_VERSION="${PROJECT_VERSION}")
