# All of uroced but main, which tests link to as well.
add_library(nic STATIC
  cm/service.cpp
  control/admission.cpp
  control/client.cpp
  control/client_memory.cpp
  control/client_qps.cpp
  control/client_queues.cpp
  control/diagnosis.cpp
  control/event_pipe.cpp
  control/heirs.cpp
  control/held_pulse.cpp
  control/mapped_pages.cpp
  control/mapping_guard.cpp
  control/on_demand_memory.cpp
  control/process_memory.cpp
  control/quota.cpp
  control/report.cpp
  control/ring_arenas.cpp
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
  monitoring/qp_failure_log.cpp
  monitoring/qp_records.cpp
  monitoring/telemetry.cpp)
uroce_publish_headers(nic PUBLIC)
target_link_libraries(nic PUBLIC link_settings ports roce_engine)
target_compile_definitions(nic PUBLIC UROCE_VERSION="${PROJECT_VERSION}")

add_executable(uroced main.cpp)
target_link_libraries(uroced PRIVATE nic)
