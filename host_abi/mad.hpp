// Management datagrams (MADs) for programs: what stands in for the kernel's /dev/infiniband/umadN.
//
// An open node is a SOCK_SEQPACKET socket. Programs read and write MadRecords on it themselves, and
// the provider sends a MadCommand for each ioctl.
#pragma once

#include <rdma/ib_user_mad.h>

#include "host_abi/control.hpp"

namespace uroce::abi {

inline constexpr std::uint32_t max_mad_agents = 32;      // of an open node
inline constexpr std::uint32_t max_awaited_mads = 1024;  // of an open node

// The reply carries the socket, which lives on when this connection closes.
struct OpenMad {
    static constexpr Operation operation = Operation::open_mad;
    using Reply = Nothing;
};

// A record may end before its MAD does.
struct MadRecord {
    ib_user_mad_hdr header;
    std::array<std::byte, 256> mad;
};

// An agent gets the responses to its own requests, and all requests that have one of its methods.
struct MadRegistration {
    std::array<std::uint64_t, 2> methods;  // a bit for each
    std::uint32_t qpn;
    std::uint32_t oui;
    std::uint32_t management_class;
    std::uint32_t class_version;
    std::uint32_t rmpp_version;
    Flag implies_pkey_index;
    Padding<3> padding;
};

// Carries one of a pair of SOCK_SEQPACKET sockets, and that tells it from a record. The link
// answers there, as on its control socket, with a MadAgent.
struct MadCommand {
    enum class Kind : std::uint32_t { enable_pkey_index, register_agent, unregister_agent };

    Kind kind;
    std::uint32_t agent;
    MadRegistration registration;
};

struct MadAgent {
    std::uint32_t number;
};

// The link ignores a message of this length. One follows each command: see mad_socket.hpp.
inline constexpr std::size_t mad_filler_bytes = 1;

}  // namespace uroce::abi
