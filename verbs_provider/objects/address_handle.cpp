#include "verbs_provider/objects/address_handle.hpp"

#include <netinet/in.h>
#include <netinet/ip.h>

#include <bit>
#include <cstring>
#include <numeric>
#include <optional>

#include "common/net/address.hpp"
#include "common/net/ethernet.hpp"
#include "verbs_provider/objects/domains.hpp"

namespace uroce::provider {
namespace {

// An IPv4 header fills the last 20 of the 40 bytes. Its checksum tells it from IPv6 addresses.
std::optional<iphdr> ipv4_header_in(const ibv_grh& header) {
    std::array<std::uint16_t, sizeof(iphdr) / 2> words{};
    std::memcpy(words.data(), reinterpret_cast<const std::byte*>(&header + 1) - sizeof words,
                sizeof words);
    const auto ip = std::bit_cast<iphdr>(words);
    const bool sums_up = std::accumulate(words.begin(), words.end(), 0U) % 0xffff == 0;
    if (ip.version != 4 || ip.ihl != 5 || ip.protocol != IPPROTO_UDP || !sums_up) return {};
    return ip;
}

// A datagram sent to a group is answered from the link's first address of the same family.
std::optional<std::uint8_t> index_of(const abi::LinkInfo& link, const Gid& local) {
    for (std::uint32_t index = 0; index < link.address_count; ++index) {
        if (!link.has_address_at(index)) continue;
        const Gid& gid = link.addresses[index].gid;
        if (gid == local || (is_multicast(local) && is_ipv4(gid) == is_ipv4(local))) {
            return static_cast<std::uint8_t>(index);
        }
    }
    return std::nullopt;
}

}  // namespace

abi::AddressVector address_vector(Context& context, const ibv_ah_attr& attributes) {
    const abi::LinkInfo& link = context.link;
    const auto name = [&] { return std::string(context.context.device->name); };
    if (link.is_iwarp()) {
        fail(EOPNOTSUPP, name() + " is an iWARP device, whose QPs only librdmacm can connect: " +
                             "use a program that does so (-R for perftest, -cm1 for qperf)");
    }
    if (attributes.is_global == 0 && link.lid == 0) {
        fail(EINVAL, name() + " is a RoCE device, so an address needs a GID: give the program a " +
                         "GID index (-g 0 for the pingpong examples, -x 0 for perftest), or set " +
                         "is_global and grh.dgid in ah_attr");
    }
    if (attributes.port_num != only_port) {
        fail(EINVAL, name() + " has one port: set ah_attr.port_num to 1");
    }
    require(attributes.sl < 16);
    if (attributes.is_global == 0) {
        return {.destination = link.addresses[0].gid,
                .hop_limit = wire::default_hop_limit,
                .service_level = attributes.sl};
    }
    const ibv_global_route& route = attributes.grh;
    if (!link.has_address_at(route.sgid_index) &&
        !context.current_link().has_address_at(route.sgid_index)) {
        fail(EINVAL, name() + " has no GID at index " + std::to_string(route.sgid_index) +
                         ": use index 0, or another that `ibv_devinfo -v` lists");
    }
    return {.destination = std::bit_cast<Gid>(route.dgid),
            .flow_label = route.flow_label & IB_GRH_FLOWLABEL_MASK,
            .source_index = route.sgid_index,
            .hop_limit = route.hop_limit,
            .traffic_class = route.traffic_class,
            .service_level = attributes.sl};
}

ibv_ah* create_address_handle(ibv_pd* pd, ibv_ah_attr* attributes) {
    const abi::AddressVector path = address_vector(ours(pd->context), *attributes);
    return new AddressHandle{{pd->context, pd, 0}, path, ours(pd).users.use()};
}

void destroy_address_handle(ibv_ah* ah) {
    delete &ours(ah);
}

void reply_address(ibv_context* context, std::uint8_t port, ibv_wc* completion, ibv_grh* header,
                   ibv_ah_attr* attributes) {
    require(port == only_port);
    // The completion's `sl` is not copied, because it holds the kind of headers.
    *attributes = {.dlid = completion->slid, .port_num = port};
    if ((completion->wc_flags & IBV_WC_GRH) == 0) return;

    ibv_global_route& route = attributes->grh;
    Gid local{};
    if (const auto ip = ipv4_header_in(*header)) {
        local = ipv4_gid(ip->daddr);
        route.dgid = std::bit_cast<ibv_gid>(ipv4_gid(ip->saddr));
        route.traffic_class = ip->tos;
    } else {
        const std::uint32_t first_word = ntohl(header->version_tclass_flow);
        require(first_word >> 28 == 6, EPROTONOSUPPORT);
        local = std::bit_cast<Gid>(header->dgid);
        route.dgid = header->sgid;
        route.traffic_class = static_cast<std::uint8_t>(first_word >> 20);
        route.flow_label = first_word & IB_GRH_FLOWLABEL_MASK;
    }
    std::optional<std::uint8_t> index = index_of(ours(context).link, local);
    if (!index) index = index_of(ours(context).current_link(), local);
    if (!index) fail(ENOENT);
    route.sgid_index = *index;
    route.hop_limit = wire::default_hop_limit;
    attributes->is_global = 1;
}

ibv_ah* create_reply_handle(ibv_pd* pd, ibv_wc* completion, ibv_grh* header, std::uint8_t port) {
    ibv_ah_attr attributes{};
    reply_address(pd->context, port, completion, header, &attributes);
    return create_address_handle(pd, &attributes);
}

}  // namespace uroce::provider
