// The four kinds of pcapng block that a capture holds.
//
// libpcap writes only the older format, which has no directions. DPDK's writer needs the EAL, mbufs
// and an Ethernet device, and a cable has none of them.
#pragma once

#include <chrono>
#include <string>

#include "host_abi/diagnosis.hpp"

namespace uroce::cli::pcapng {

struct Statistics {
    std::chrono::system_clock::time_point start;
    std::chrono::system_clock::time_point end;
    std::uint64_t captured_frames = 0;
    std::uint64_t dropped_frames = 0;
};

// A section's header, and its one interface.
void append_header(std::string& out, const std::string& link_name, std::uint32_t snap_bytes);
void append_packet(std::string& out, const abi::CaptureRecord& record, std::string_view bytes);
void append_statistics(std::string& out, const Statistics& statistics);

}  // namespace uroce::cli::pcapng
