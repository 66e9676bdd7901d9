pkg_check_modules(dpdk REQUIRED IMPORTED_TARGET libdpdk)
pkg_check_modules(netdev REQUIRED IMPORTED_TARGET libmnl libxdp libbpf)
find_package(spdlog REQUIRED)

# Ports and what they stand on, for any program that moves frames.
add_library(dpdk_ports STATIC
  devices/dpdk_device.cpp
  devices/flow_control.cpp
  ports/cable_plug.cpp
  ports/cable_port.cpp
  ports/ethdev_port.cpp
  system/eal.cpp
  system/event_loop.cpp
  system/held_pulse.cpp
  system/pci.cpp
  system/shared_memory.cpp)
uroce_publish_headers(dpdk_ports PUBLIC)
target_link_libraries(dpdk_ports
  PUBLIC roce_engine PkgConfig::dpdk spdlog::spdlog PRIVATE rte_bus_vdev rte_net_ring)

# All of uroced but main, which tests link to as well.
add_library(nic STATIC
  arguments.cpp
  cm/service.cpp
  congestion_options.cpp
  control/admission.cpp
  control/client.cpp
  control/client_memory.cpp
  control/client_qps.cpp
  control/client_queues.cpp
  control/diagnosis.cpp
  control/event_pipe.cpp
  control/mapped_pages.cpp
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
  devices/device.cpp
  devices/kernel_device.cpp
  kernel/gid_table.cpp
  kernel/kernel_neighbours.cpp
  kernel/netlink.cpp
  link.cpp
  link_addresses.cpp
  monitoring/counter_files.cpp
  monitoring/qp_failure_log.cpp
  monitoring/qp_records.cpp
  monitoring/telemetry.cpp
  options.cpp
  ports/packet_port.cpp
  ports/xdp_port.cpp
  ports/xdp_program.cpp
  system/heirs.cpp
  system/mapping_guard.cpp)
target_link_libraries(nic PUBLIC dpdk_ports PRIVATE PkgConfig::netdev)
target_compile_definitions(nic PUBLIC UROCE_VERSION="${PROJECT_VERSION}")

add_executable(uroced main.cpp)
target_link_libraries(uroced PRIVATE nic)
