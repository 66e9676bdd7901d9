#include "roce_engine/management/agents.hpp"

#include <cstring>

#include "common/os/errors.hpp"

namespace uroce::mad {
namespace {

constexpr std::uint32_t highest_class_version = 0x82;
constexpr std::uint32_t highest_oui = 0xffffff;
constexpr int tag_shift = 32;

void check_class(Class of) {
    if (of == Class::connection_manager)
        throw Error(EPERM, "management class 7 belongs to the link's connection manager");
    if (manages_subnet(of))
        throw Error(EPROTONOSUPPORT, "the link has no QP 0, and so no subnet management");
}

// libibmad asks for RMPP wherever it might use it, so only its use is refused.
void check(const abi::MadRegistration& wanted) {
    const auto of = static_cast<Class>(wanted.management_class);
    check_class(wanted.qpn == 0 ? Class::subnet_by_lid : of);
    if (wanted.qpn != 1) throw Error(EINVAL, "a management agent must be on QP 1");
    if (wanted.management_class > static_cast<std::uint32_t>(Class::last_with_oui) ||
        wanted.class_version > highest_class_version) {
        throw Error(EINVAL, "there is no management class " +
                                std::to_string(wanted.management_class) + " of version " +
                                std::to_string(wanted.class_version));
    }
    if (has_oui(of) && (wanted.oui == 0 || wanted.oui > highest_oui))
        throw Error(EINVAL, "management classes 0x30 to 0x4f need an OUI of 24 bits");
    if (wanted.rmpp_version > (of == Class::none || has_rmpp_header(of) ? 1U : 0U))
        throw Error(EINVAL, "this management class has no such version of RMPP");
}

void check(const Header& header) {
    check_class(header.management_class());
    if (header.is_rmpp_segment()) throw Error(EOPNOTSUPP, "the link has no RMPP");
}

void check_length(std::size_t written) {
    if (written < sizeof(ib_user_mad_hdr) + rmpp_header_bytes)
        throw Error(EINVAL, "it is shorter than its headers");
    if (written > sizeof(abi::MadRecord))
        throw Error(EMSGSIZE, "it is longer than 256 bytes, and the link has no RMPP");
}

bool is_readable(const Header& header) {
    return header.base_version() == base_version && !manages_subnet(header.management_class()) &&
           !header.is_rmpp_segment();
}

ManagementDatagram refusal_of(ManagementDatagram request) {
    request.mad[offset::method] = std::byte{method::get | method::response_bit};
    wire::store_be(&request.mad[offset::status], status_unsupported);
    return request;
}

}  // namespace

std::vector<std::pair<const char*, std::uint64_t>> Counters::named() const {
    return {{"mad_sent", sent},
            {"mad_received", received},
            {"mad_retransmits", retransmits},
            {"mad_timeouts", timeouts},
            {"mad_unknown_lid", unknown_lid},
            {"mad_refused", refused},
            {"mad_unclaimed", unclaimed},
            {"mad_overflows", overflows}};
}

// ---- Registration

std::uint32_t Agents::add(Node& node, const abi::MadRegistration& registration) {
    check(registration);
    const auto of = static_cast<Class>(registration.management_class);
    Agent agent{&node, 0, {of, registration.class_version, has_oui(of) ? registration.oui : 0}, {}};
    if (of != Class::none) agent.methods = registration.methods;
    if (server_of(agent.service, agent.methods) != nullptr) {
        throw Error(EINVAL, "another agent on the link already serves management class " +
                                std::to_string(registration.management_class));
    }
    std::map<std::uint32_t, Tag>& tags = nodes_[&node].tags;
    while (tags.contains(agent.number)) ++agent.number;
    if (agent.number == abi::max_mad_agents)
        throw Error(ENOMEM, "an open umad node may have no more than 32 agents");

    // At random, so that whoever has not seen a request cannot answer it.
    Tag tag = 0;
    while (tag == 0 || agents_.contains(tag)) tag = static_cast<Tag>(random_());
    agents_.emplace(tag, agent);
    tags.emplace(agent.number, tag);
    if ((agent.methods[0] | agent.methods[1]) != 0) servers_.emplace(agent.service, tag);
    return agent.number;
}

void Agents::remove(Node& node, std::uint32_t number) {
    erase(tag_of(node, number));
}

void Agents::close(Node& node) {
    const auto state = nodes_.find(&node);
    if (state == nodes_.end()) return;
    while (!state->second.tags.empty()) erase(state->second.tags.begin()->second);
    nodes_.erase(state);
}

Agents::Tag Agents::tag_of(Node& node, std::uint32_t number) const {
    const auto state = nodes_.find(&node);
    if (state == nodes_.end() || !state->second.tags.contains(number))
        throw Error(EINVAL, "management agent " + std::to_string(number) + " is not registered");
    return state->second.tags.at(number);
}

void Agents::erase(Tag tag) {
    auto request = requests_.lower_bound({std::uint64_t{tag} << tag_shift, Class::none});
    while (request != requests_.end() && request->first.first >> tag_shift == tag)
        finish(request++);
    const Agent& agent = agents_.at(tag);
    servers_.erase({agent.service, tag});
    nodes_.at(agent.node).tags.erase(agent.number);
    agents_.erase(tag);
}

const Agents::Agent* Agents::server_of(const Service& service,
                                       std::array<std::uint64_t, 2> methods) const {
    for (auto server = servers_.lower_bound({service, 0});
         server != servers_.end() && server->first == service; ++server) {
        const Agent& agent = agents_.at(server->second);
        if (((agent.methods[0] & methods[0]) | (agent.methods[1] & methods[1])) != 0) return &agent;
    }
    return nullptr;
}

// ---- Sending

void Agents::post(Node& node, std::span<const std::byte> written, Time now) {
    abi::MadRecord record{};
    std::memcpy(&record, written.data(), std::min(written.size(), sizeof record));
    try {
        check_length(written.size());
        send(node, record, now);
    } catch (const Error& error) {
        ++counters_.refused;
        node.explain(error.what());
        give_back(node, record, error.number());
    }
}

void Agents::send(Node& node, abi::MadRecord record, Time now) {
    const Tag tag = tag_of(node, record.header.id);
    const Header header(record.mad.data());
    check(header);
    if (!header.is_response()) wire::store_be(&record.mad[offset::transaction], tag);
    const std::optional<ManagementDatagram> datagram = datagram_for(record, link_);

    // libibmad gives its responses a timeout too, though nothing answers a response.
    if (record.header.timeout_ms != 0 && !header.is_response()) {
        std::uint32_t& awaited = nodes_.at(&node).awaited;
        // Not ENOMEM, which libibmad takes for an answer.
        if (awaited == abi::max_awaited_mads)
            throw Error(ENOBUFS, "1,024 requests already await a response");
        const auto [request, is_new] =
            requests_.try_emplace({header.transaction(), header.management_class()},
                                  Request{record, datagram, record.header.retries, never});
        if (!is_new) throw Error(EINVAL, "a request with its transaction id awaits a response");
        ++awaited;
        await_response(request, now);
    }
    transmit(datagram);
}

// A fabric loses what is sent to a LID that no port has.
void Agents::transmit(const std::optional<ManagementDatagram>& datagram) {
    ++(datagram ? counters_.sent : counters_.unknown_lid);
    if (datagram) outbox.push_back(*datagram);
}

void Agents::await_response(Requests::iterator request, Time now) {
    Request& awaited = request->second;
    deadlines_.erase({awaited.deadline, request->first});
    // Retries cost their program nothing, so they must not be able to flood the link.
    constexpr std::uint32_t shortest_timeout_ms = 50;
    awaited.deadline = now + std::chrono::milliseconds(
                                 std::max(awaited.record.header.timeout_ms, shortest_timeout_ms));
    deadlines_.emplace(awaited.deadline, request->first);
}

const Agents::Agent& Agents::finish(Requests::iterator request) {
    const Agent& agent = agents_.at(static_cast<Tag>(request->first.first >> tag_shift));
    --nodes_.at(agent.node).awaited;
    deadlines_.erase({request->second.deadline, request->first});
    requests_.erase(request);
    return agent;
}

void Agents::handle_timeout(Time now) {
    while (next_deadline() <= now) {
        const auto request = requests_.find(deadlines_.begin()->second);
        Request& unanswered = request->second;
        if (unanswered.retries_left == 0) {
            ++counters_.timeouts;
            const abi::MadRecord record = unanswered.record;
            give_back(*finish(request).node, record, ETIMEDOUT);
            continue;
        }
        --unanswered.retries_left;
        ++counters_.retransmits;
        if (unanswered.datagram) unanswered.datagram->follows_silence = true;
        transmit(unanswered.datagram);
        await_response(request, now);
    }
}

void Agents::give_back(Node& node, abi::MadRecord record, int error) {
    record.header.status = static_cast<std::uint32_t>(error);
    const auto bytes = std::as_bytes(std::span(&record, 1));
    if (!node.deliver(bytes.first(sizeof record.header + header_bytes))) ++counters_.overflows;
}

// ---- Receiving

void Agents::handle(const ManagementDatagram& datagram) {
    const Header header(datagram.mad.data());
    const Agent* agent = nullptr;
    if (is_readable(header))
        agent = header.is_response() ? take_response(datagram) : take_request(datagram);
    if (agent == nullptr) {
        ++counters_.unclaimed;
        return;
    }
    const abi::MadRecord record = record_for(datagram, agent->number, link_);
    const bool delivered = agent->node->deliver(std::as_bytes(std::span(&record, 1)));
    ++(delivered ? counters_.received : counters_.overflows);
}

const Agents::Agent* Agents::take_response(const ManagementDatagram& datagram) {
    const Header header(datagram.mad.data());
    const auto request = requests_.find({header.transaction(), header.management_class()});
    if (request == requests_.end()) return nullptr;
    const std::optional<ManagementDatagram>& sent = request->second.datagram;
    if (!sent || sent->path.destination != datagram.path.destination) return nullptr;
    return &finish(request);
}

const Agents::Agent* Agents::take_request(const ManagementDatagram& datagram) {
    const Header header(datagram.mad.data());
    std::array<std::uint64_t, 2> methods{};
    methods.at(header.method() / 64) = std::uint64_t{1} << header.method() % 64;
    const Agent* server =
        server_of({header.management_class(), header.class_version(), header.oui()}, methods);
    if (server == nullptr && (header.method() == method::get || header.method() == method::set))
        outbox.push_back(refusal_of(datagram));
    return server;
}

}  // namespace uroce::mad
