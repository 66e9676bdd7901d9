// The programs with which the kernel picks out a link's frames. embed_filters.cpp defines them.
#pragma once

#include <linux/filter.h>

#include <span>

namespace uroce {

// For an AF_PACKET socket. It is classic BPF, since loading eBPF takes more than CAP_NET_RAW.
extern const std::span<const sock_filter> packet_filter;
// The ELF object of xdp_filter.bpf.c.
extern const std::span<const unsigned char> xdp_filter;

}  // namespace uroce
