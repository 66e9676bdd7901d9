#include "dpdk_app/clients/qp_records.hpp"

#include <fstream>

#include "dpdk_app/clients/client.hpp"

namespace uroce {
namespace {

// A core stands still while it reads its share of these.
constexpr std::size_t qps_per_call = 512;

struct HeldQp {
    std::uint32_t number;
    const QueuePair* qp;
    const Client* holder;
};

// An XRC receive QP that several clients hold is listed once, for the first of them.
std::vector<HeldQp> find_qps(const std::vector<Client*>& clients, const abi::ListQps& filter) {
    const auto admits = [](std::uint32_t wanted, std::uint32_t value) {
        return wanted == abi::ListQps::any || wanted == value;
    };
    std::vector<HeldQp> found;
    for (const Client* client : clients) {
        if (!admits(filter.pid, client->identity().pid)) continue;
        for (const QpObject* object : client->all<QpObject>()) {
            const auto number = static_cast<std::uint32_t>(object->qp().number);
            if (admits(filter.number, number)) found.push_back({number, &object->qp(), client});
        }
    }
    std::ranges::stable_sort(found, {}, &HeldQp::number);
    found.erase(std::ranges::unique(found, {}, &HeldQp::number).begin(), found.end());
    return found;
}

}  // namespace

// A program chooses its own name, which goes into logs and onto terminals.
abi::QpOwner identify(const Caller& process) {
    abi::QpOwner owner{static_cast<std::uint32_t>(process.pid()), process.identity.user};
    std::string name;
    std::getline(std::ifstream("/proc/" + std::to_string(process.pid()) + "/comm"), name);
    std::ranges::replace_if(
        name, [](char c) { return c < ' ' || c > '~'; }, '?');
    name.copy(owner.command.data(), owner.command.size());
    return owner;
}

abi::QpRecord record_of(const QueuePair& qp, const abi::QpOwner& owner) {
    abi::QpRecord record;
    // It is sent to other processes with its padding.
    std::memset(static_cast<void*>(&record), 0, sizeof record);
    record.serial = qp.serial;
    record.number = static_cast<std::uint32_t>(qp.number);
    record.type = qp.type;
    record.state = qp.state();
    record.failure = qp.failure;
    record.connected = qp.type != abi::QpType::ud && qp.attributes.path.destination != Gid{};
    record.reliable = qp.is_reliable();
    record.owner = owner;
    record.peer_address = qp.attributes.path.destination;
    record.peer_qpn = qp.attributes.destination_qpn;
    record.path_mtu_bytes = qp.mtu();
    return record;
}

std::vector<abi::QpRecord> list_qps(Cores& cores, const std::vector<Client*>& clients,
                                    const abi::ListQps& filter) {
    const std::vector<HeldQp> found = find_qps(clients, filter);
    std::vector<abi::QpRecord> records(found.size());
    for (std::size_t first = 0; first < found.size(); first += qps_per_call) {
        cores.call_each(cores.all(), [&](unsigned core) {
            for (std::size_t i = first; i < std::min(first + qps_per_call, found.size()); ++i) {
                if (found[i].qp->core != core) continue;
                records[i] = record_of(*found[i].qp, found[i].holder->identity());
                cores.registry().transport().describe(*found[i].qp, records[i]);
            }
        });
    }
    return records;
}

std::vector<std::uint32_t> list_qp_numbers(const std::vector<Client*>& clients) {
    std::vector<std::uint32_t> numbers;
    for (const HeldQp& held : find_qps(clients, {})) numbers.push_back(held.number);
    return numbers;
}

}  // namespace uroce
