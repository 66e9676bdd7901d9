// The kernel's routes and neighbours, for the destinations that the engine has asked about.
#pragma once

#include <map>
#include <mutex>

#include "common/net/neighbour_source.hpp"
#include "ports/kernel/netlink.hpp"

namespace uroce {

class KernelNeighbours final : public NeighbourSource {
public:
    // `on_change` is called when publish() has something new to show.
    KernelNeighbours(EventLoop& loop, Netlink& netlink, unsigned interface,
                     std::function<void()> on_change);

    std::optional<MacAddress> find(const Gid& destination) const override;
    void ask(const Gid& destination) override;

    void handle(const Netlink::News& news);
    // Only while the dataplane is paused.
    void publish() { published_ = answers_; }

private:
    void answer_questions();
    bool look_up(const Gid& destination, bool provoking);
    void provoke(const Gid& neighbour) const;

    Netlink& netlink_;
    std::function<void()> on_change_;
    UniqueFd icmp_;
    UniqueFd icmpv6_;
    std::map<Gid, std::optional<Gid>> next_hops_;
    std::map<Gid, MacAddress> answers_;
    std::map<Gid, MacAddress> published_;

    std::mutex questions_mutex_;
    std::vector<Gid> questions_;
    Alarm asked_;
};

}  // namespace uroce
