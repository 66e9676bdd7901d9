pkg_check_modules(isal REQUIRED IMPORTED_TARGET libisal)

add_library(roce_engine STATIC
  cm/arrivals.cpp
  cm/channels.cpp
  cm/closed_listeners.cpp
  cm/connections.cpp
  cm/manager.cpp
  cm/messages.cpp
  cm/port_table.cpp
  cm/qp_attributes.cpp
  congestion/backpressure.cpp
  congestion/dcqcn.cpp
  congestion/dcqcn_profile.cpp
  congestion/pacer.cpp
  congestion/pause_state.cpp
  counters.cpp
  engine.cpp
  engine_congestion.cpp
  engine_receive.cpp
  engine_transmit.cpp
  memory/key_table.cpp
  ethernet/echo_responder.cpp
  ethernet/neighbour_table.cpp
  transport/burst.cpp
  transport/completion_queue.cpp
  transport/placement.cpp
  transport/qp_errors.cpp
  transport/qp_rules.cpp
  transport/qp_states.cpp
  transport/receive_queue.cpp
  transport/requester_completion.cpp
  transport/requester_responses.cpp
  transport/requester_retry.cpp
  transport/requester_send.cpp
  transport/responder_atomics.cpp
  transport/responder_messages.cpp
  transport/responder_replies.cpp
  transport/responder_sequence.cpp
  transport/route.cpp
  wire/echo.cpp
  wire/header_template.cpp
  wire/icrc_isal.cpp
  wire/icrc_vpclmulqdq.cpp
  wire/neighbour_message.cpp
  wire/packet.cpp
  wire/pause.cpp)
uroce_publish_headers(roce_engine PUBLIC)
target_link_libraries(roce_engine PUBLIC base host_abi PRIVATE PkgConfig::isal)

# A packet passes through a dozen files, and inlining across them matters most to small ones.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(roce_engine PRIVATE -O3 -flto=auto)
  target_link_options(roce_engine INTERFACE -flto=auto)
endif()

# PREFETCHW does nothing on a processor that lacks it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(roce_engine PUBLIC -mprfchw)
endif()
