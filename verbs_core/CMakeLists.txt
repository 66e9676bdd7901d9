# It links to no transport, so it cannot include one's headers.
add_library(verbs_core STATIC
  cm/channels.cpp
  cm/ids.cpp
  cm/port_table.cpp
  memory/atomics.cpp
  memory/key_table.cpp
  memory/payload_reader.cpp
  memory/placement.cpp
  qp_errors.cpp
  qp_rules.cpp
  qp_states.cpp
  queues/completion_queue.cpp
  queues/receive_queue.cpp
  receives.cpp
  registry.cpp
  sends.cpp)
uroce_publish_headers(verbs_core PUBLIC)
target_link_libraries(verbs_core PUBLIC base host_abi)
uroce_optimise_packet_path(verbs_core)
