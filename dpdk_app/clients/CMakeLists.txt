find_package(spdlog REQUIRED)

# Programs' verbs and objects. It links to the verbs core alone, so it serves any transport.
add_library(nic_clients STATIC
  client.cpp
  client_memory.cpp
  client_qps.cpp
  client_queues.cpp
  descriptor_checks.cpp
  event_pipe.cpp
  mapped_pages.cpp
  mapping_guard.cpp
  on_demand_memory.cpp
  process_memory.cpp
  qp_failure_log.cpp
  qp_records.cpp
  quota.cpp
  ring_arenas.cpp)
uroce_publish_headers(nic_clients PUBLIC)
target_link_libraries(nic_clients PUBLIC verbs_core spdlog::spdlog)
