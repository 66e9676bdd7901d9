#include "roce_engine/ethernet/echo_responder.hpp"

#include "roce_engine/wire/echo.hpp"

namespace uroce {

void EchoResponder::handle(const wire::EthernetFrame& frame) {
    if (config_.neighbour_source != nullptr || replies_.full()) return;
    const std::optional<wire::EchoRequest> request = wire::EchoRequest::parse(frame);
    if (!request || !config_.index_of(request->destination) || is_multicast(request->source))
        return;
    Reply reply;
    if (wire::ethernet_bytes + request->packet.size() > reply.bytes.size()) return;
    reply.length = request->write_reply(reply.bytes.data(), config_.mac);
    replies_.push_back(reply);
}

std::uint32_t EchoResponder::poll_frame(std::byte* frame) {
    const std::uint32_t length = replies_.front().length;
    std::memcpy(frame, replies_.front().bytes.data(), length);
    replies_.pop_front();
    return wire::insert_vlan_tag(frame, length, config_.vlan);
}

}  // namespace uroce
