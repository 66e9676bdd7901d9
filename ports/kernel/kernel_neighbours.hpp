// The kernel's routes and neighbours, for the destinations that the engine has asked about.
#pragma once

#include <map>
#include <mutex>

#include "common/net/neighbour_source.hpp"
#include "ports/kernel/netlink.hpp"

namespace uroce {

class KernelNeighbours final : public NeighbourSource {
public:
    // `on_change` is called when publish() has something new to show. A link that `is_raw` writes
    // its own frames, and has CAP_NET_RAW.
    KernelNeighbours(EventLoop& loop, Netlink& netlink, unsigned interface, bool is_raw,
                     std::function<void()> on_change);

    std::optional<NextHop> find(const AddressPair& pair) const override;
    void ask(const AddressPair& pair) override;
    bool overhears_answers() const override { return is_raw_; }

    void handle(const Netlink::News& news);
    // Only while the dataplane is paused.
    void publish() { published_ = answers_; }

private:
    void answer_questions();
    bool look_up(const AddressPair& pair, bool provoking);
    void provoke(const Gid& neighbour) const;

    Netlink& netlink_;
    std::function<void()> on_change_;
    bool is_raw_;
    UniqueFd ipv4_socket_;
    UniqueFd ipv6_socket_;
    std::map<AddressPair, std::optional<Gid>> next_hops_;
    std::map<AddressPair, NextHop> answers_;
    std::map<AddressPair, NextHop> published_;

    std::mutex questions_mutex_;
    std::vector<AddressPair> questions_;
    Alarm asked_;
};

}  // namespace uroce
