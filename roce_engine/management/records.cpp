#include "roce_engine/management/records.hpp"

#include <endian.h>

#include <bit>
#include <cstring>

#include "common/net/ethernet.hpp"
#include "common/os/errors.hpp"

namespace uroce::mad {
namespace {

constexpr std::uint8_t service_levels = 16;

abi::AddressVector global_path(const ib_user_mad_hdr& header, const abi::LinkInfo& link) {
    const auto destination = std::bit_cast<Gid>(header.gid);
    if (!link.has_address_at(header.gid_index))
        throw Error(EINVAL, "the link has no GID at index " + std::to_string(header.gid_index));
    if (destination == Gid{} || is_multicast(destination))
        throw Error(EINVAL, "its GID is not that of a single port");
    if (is_ipv4(destination) != is_ipv4(link.addresses[header.gid_index].gid))
        throw Error(EINVAL, "its GID and the one at its gid_index are of different IP versions");
    return {.destination = destination,
            .flow_label = be32toh(header.flow_label) & wire::flow_label_mask,
            .source_index = header.gid_index,
            .hop_limit = header.hop_limit,
            .traffic_class = header.traffic_class,
            .service_level = header.sl};
}

}  // namespace

// As in the kernel, the Q_Key is always QP 1's, whatever the record says.
std::optional<ManagementDatagram> datagram_for(const abi::MadRecord& record,
                                               const abi::LinkInfo& link) {
    const ib_user_mad_hdr& header = record.header;
    ManagementDatagram datagram{.mad = record.mad, .peer_qpn = Qpn{be32toh(header.qpn)}};
    if (datagram.peer_qpn < Qpn::management || datagram.peer_qpn >= Qpn::multicast)
        throw Error(EINVAL, "it cannot go to QP " + std::to_string(be32toh(header.qpn)));
    if (header.sl >= service_levels) throw Error(EINVAL, "its service level is over 15");
    if (header.pkey_index != 0) throw Error(EINVAL, "the link's only P_Key is at index 0");

    if (header.grh_present != 0) {
        datagram.path = global_path(header, link);
        return datagram;
    }
    if (link.lid == 0) {
        throw Error(EINVAL,
                    "on a RoCE link an address needs a GID; for a program that knows only LIDs, "
                    "use `uroce run --lid`");
    }
    if (be16toh(header.lid) != link.lid) return std::nullopt;
    datagram.path = {.destination = link.addresses[0].gid, .service_level = header.sl};
    return datagram;
}

abi::MadRecord record_for(const ManagementDatagram& datagram, std::uint32_t agent,
                          const abi::LinkInfo& link) {
    const abi::AddressVector& path = datagram.path;
    abi::MadRecord record{{.id = agent,
                           .length = sizeof record,
                           .qpn = htobe32(static_cast<std::uint32_t>(datagram.peer_qpn)),
                           .lid = htobe16(link.lid)},
                          datagram.mad};
    if (link.lid != 0 && path.destination == link.addresses[0].gid) return record;
    ib_user_mad_hdr& header = record.header;
    header.grh_present = 1;
    header.gid_index = path.source_index;
    header.hop_limit = wire::default_hop_limit;
    header.traffic_class = path.traffic_class;
    header.flow_label = htobe32(path.flow_label);
    std::memcpy(header.gid, path.destination.data(), sizeof header.gid);
    return record;
}

}  // namespace uroce::mad
