pkg_check_modules(dpdk REQUIRED IMPORTED_TARGET libdpdk)
pkg_check_modules(netdev REQUIRED IMPORTED_TARGET libmnl libxdp libbpf)
find_package(spdlog REQUIRED)

add_library(ports STATIC
  cable/cable_plug.cpp
  cable/cable_port.cpp
  device.cpp
  dpdk/dpdk_device.cpp
  dpdk/eal.cpp
  dpdk/ethdev_port.cpp
  dpdk/flow_control.cpp
  dpdk/pci.cpp
  kernel/gid_table.cpp
  kernel/kernel_device.cpp
  kernel/kernel_neighbours.cpp
  kernel/netlink.cpp
  kernel/packet_port.cpp
  kernel/xdp_port.cpp
  kernel/xdp_program.cpp)
uroce_publish_headers(ports PUBLIC)
target_link_libraries(ports PUBLIC base net os PkgConfig::dpdk spdlog::spdlog
  PRIVATE rte_bus_vdev rte_net_ring PkgConfig::netdev)

# A cable's sender prefetches to write. PREFETCHW does nothing on a processor that lacks it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(ports PRIVATE -mprfchw)
endif()
