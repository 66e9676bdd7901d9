// NETLINK_RDMA: what `rdma dev` and `rdma link` ask.
#include <endian.h>
#include <rdma/rdma_netlink.h>

#include "verbs_provider/kernel_view/netlink.hpp"
#include "verbs_provider/kernel_view/shown_links.hpp"
#include "verbs_provider/objects/queries.hpp"

namespace uroce::provider::netlink {
namespace {

constexpr std::uint16_t get_device = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET);
constexpr std::uint16_t get_port = RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_PORT_GET);

// The number of ports and the index of the one port are the same attribute.
Message naming(const ShownLink& link, std::uint16_t type) {
    return Message{type}
        .put(RDMA_NLDEV_ATTR_DEV_INDEX, link.device.index)
        .put_text(RDMA_NLDEV_ATTR_DEV_NAME, link.device.name)
        .put(RDMA_NLDEV_ATTR_PORT_INDEX, std::uint32_t{only_port});
}

Message device_of(const ShownLink& link) {
    return naming(link, get_device)
        .put_text(RDMA_NLDEV_ATTR_FW_VERSION, UROCE_VERSION)
        .put(RDMA_NLDEV_ATTR_NODE_GUID, be64toh(link.info.guid))
        .put(RDMA_NLDEV_ATTR_SYS_IMAGE_GUID, be64toh(link.info.guid))
        .put(RDMA_NLDEV_ATTR_DEV_NODE_TYPE,
             static_cast<std::uint8_t>(link.info.is_iwarp() ? IBV_NODE_RNIC : IBV_NODE_CA))
        .put_text(RDMA_NLDEV_ATTR_DEV_PROTOCOL, link.info.is_iwarp() ? "iw"
                                                : link.info.lid != 0 ? "ib"
                                                                     : "roce");
}

Message port_of(const ShownLink& link) {
    const ibv_port_attr port = port_attributes(link.info);
    Message message = naming(link, get_port)
                          .put(RDMA_NLDEV_ATTR_PORT_STATE, static_cast<std::uint8_t>(port.state))
                          .put(RDMA_NLDEV_ATTR_PORT_PHYS_STATE, port.phys_state);
    if (port.link_layer == IBV_LINK_LAYER_INFINIBAND) {
        return message.put(RDMA_NLDEV_ATTR_LID, std::uint32_t{port.lid})
            .put(RDMA_NLDEV_ATTR_SM_LID, std::uint32_t{port.sm_lid})
            .put(RDMA_NLDEV_ATTR_LMC, port.lmc);
    }
    const Interface interface = link.interface();
    return message.put(RDMA_NLDEV_ATTR_NDEV_INDEX, interface.index)
        .put_text(RDMA_NLDEV_ATTR_NDEV_NAME, interface.name);
}

Answer about_one(const ShownLink& link, const Request& request) {
    if (request.header.nlmsg_type == get_device) return {{device_of(link)}};
    if (request.header.nlmsg_type != get_port) return {.error = EOPNOTSUPP};
    const auto port = read_as<std::uint32_t>(request.attribute(RDMA_NLDEV_ATTR_PORT_INDEX));
    if (!request.is_dump() && port != only_port) return {.error = EINVAL};
    return {{port_of(link)}};
}

}  // namespace

std::optional<Answer> answer_about_devices(const Request& request, bool kernel_has_rdma) {
    if (request.header.nlmsg_type == get_device && request.is_dump()) {
        Answer answer{.is_whole = !kernel_has_rdma};
        for (const ShownLink& link : shown_links()) answer.messages.push_back(device_of(link));
        return answer;
    }
    const auto index = read_as<std::uint32_t>(request.attribute(RDMA_NLDEV_ATTR_DEV_INDEX));
    if (!is_beyond_kernels(index)) return std::nullopt;
    for (const ShownLink& link : shown_links()) {
        if (link.device.index == index) return about_one(link, request);
    }
    return std::nullopt;
}

}  // namespace uroce::provider::netlink
