add_subdirectory(clients)

# All of uroced but main, which tests link to as well.
add_library(nic STATIC
  cm/closed_listeners.cpp
  cm/service.cpp
  control/diagnosis.cpp
  control/heirs.cpp
  control/held_pulse.cpp
  control/listening_socket.cpp
  control/report.cpp
  control/server.cpp
  control/sysfs_tree.cpp
  dataplane/capture_tap.cpp
  dataplane/dataplane.cpp
  dataplane/fault_injector.cpp
  dataplane/idle_policy.cpp
  dataplane/instruments.cpp
  dataplane/relay.cpp
  dataplane/worker.cpp
  link.cpp
  monitoring/counter_files.cpp
  monitoring/telemetry.cpp)
uroce_publish_headers(nic PUBLIC)
target_link_libraries(nic PUBLIC link_settings nic_clients ports roce_engine)
target_compile_definitions(nic PUBLIC UROCE_VERSION="${PROJECT_VERSION}")

add_executable(uroced main.cpp)
target_link_libraries(uroced PRIVATE nic)
