pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

add_library(roce_engine STATIC
  congestion/backpressure.cpp
  congestion/control.cpp
  congestion/dcqcn.cpp
  congestion/dcqcn_profile.cpp
  congestion/pacer.cpp
  congestion/pause_state.cpp
  counters.cpp
  engine.cpp
  engine_qps.cpp
  engine_receive.cpp
  engine_transmit.cpp
  ethernet/echo_responder.cpp
  ethernet/neighbour_table.cpp
  ethernet/router.cpp
  management/arrivals.cpp
  management/connections.cpp
  management/messages.cpp
  management/outbox.cpp
  management/qp_attributes.cpp
  recovery/go_back_n.cpp
  requester/completion.cpp
  requester/responses.cpp
  requester/retry.cpp
  requester/send.cpp
  responder/atomics.cpp
  responder/messages.cpp
  responder/refusal.cpp
  responder/replies.cpp
  responder/sequence.cpp
  transmit/burst.cpp
  wire/echo.cpp
  wire/header_template.cpp
  wire/icrc_isal.cpp
  wire/icrc_vpclmulqdq.cpp
  wire/neighbour_message.cpp
  wire/packet.cpp
  wire/pause.cpp)
uroce_publish_headers(roce_engine PUBLIC)
target_link_libraries(roce_engine PUBLIC verbs_core PRIVATE PkgConfig::isal)
uroce_optimise_packet_path(roce_engine)
