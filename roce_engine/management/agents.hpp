// Programs' management agents: who gets which datagram, and which requests await a response. They
// have every class but the connection manager's. The rules are those of the kernel's user_mad.
#pragma once

#include <map>
#include <set>
#include <span>
#include <tuple>
#include <vector>

#include "common/base/random.hpp"
#include "roce_engine/management/mad_header.hpp"
#include "roce_engine/management/records.hpp"

namespace uroce::mad {

struct Counters {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
    std::uint64_t retransmits = 0;
    std::uint64_t timeouts = 0;
    std::uint64_t unknown_lid = 0;
    std::uint64_t refused = 0;
    std::uint64_t unclaimed = 0;
    std::uint64_t overflows = 0;

    std::vector<std::pair<const char*, std::uint64_t>> named() const;
};

// One opening of a umad node.
class Node {
public:
    // Gives the program a record to read. False if it has too many unread.
    virtual bool deliver(std::span<const std::byte> record) = 0;
    // Says why a record comes back unsent, which its status cannot.
    virtual void explain(const char* refusal) = 0;

protected:
    ~Node() = default;
};

class Agents {
public:
    Agents(const abi::LinkInfo& link, const Randomness& random) : link_(link), random_(random) {}

    void set_link(const abi::LinkInfo& link) { link_ = link; }

    // Returns the agent's number within its node. These two throw an Error that says what is wrong.
    std::uint32_t add(Node& node, const abi::MadRegistration& registration);
    void remove(Node& node, std::uint32_t number);
    void close(Node& node);

    // Takes what a program wrote. The write has succeeded by now, so a record that cannot be sent
    // comes back as one that timed out does, with the errno as its status.
    void post(Node& node, std::span<const std::byte> written, Time now);
    void handle(const ManagementDatagram& datagram);
    void handle_timeout(Time now);
    Time next_deadline() const { return deadlines_.empty() ? never : deadlines_.begin()->first; }

    const Counters& counters() const { return counters_; }
    std::size_t size() const { return agents_.size(); }
    // Of those that take requests.
    std::size_t server_count() const { return servers_.size(); }

    // What is to be sent. The caller empties it.
    std::vector<ManagementDatagram> outbox;

private:
    // Names an agent, and is the high half of its requests' transaction ids.
    using Tag = std::uint32_t;
    using Service = std::tuple<Class, std::uint8_t, std::uint32_t>;  // with the version and OUI
    using Transaction = std::pair<std::uint64_t, Class>;

    struct Agent {
        Node* node;
        std::uint32_t number;
        Service service;
        std::array<std::uint64_t, 2> methods;
    };

    struct NodeState {
        std::map<std::uint32_t, Tag> tags;  // by the agent's number
        std::uint32_t awaited = 0;
    };

    struct Request {
        abi::MadRecord record;
        std::optional<ManagementDatagram> datagram;
        std::uint32_t retries_left;
        Time deadline;
    };
    using Requests = std::map<Transaction, Request>;

    Tag tag_of(Node& node, std::uint32_t number) const;
    void erase(Tag tag);
    const Agent* server_of(const Service& service, std::array<std::uint64_t, 2> methods) const;

    void send(Node& node, abi::MadRecord record, Time now);
    void transmit(const std::optional<ManagementDatagram>& datagram);
    void await_response(Requests::iterator request, Time now);
    // Returns the agent whose it was.
    const Agent& finish(Requests::iterator request);

    const Agent* take_response(const ManagementDatagram& datagram);
    const Agent* take_request(const ManagementDatagram& datagram);
    void give_back(Node& node, abi::MadRecord record, int error);

    abi::LinkInfo link_;
    Randomness random_;
    Counters counters_;
    std::map<Node*, NodeState> nodes_;
    std::map<Tag, Agent> agents_;
    std::set<std::pair<Service, Tag>> servers_;
    Requests requests_;
    std::set<std::pair<Time, Transaction>> deadlines_;
};

}  // namespace uroce::mad
