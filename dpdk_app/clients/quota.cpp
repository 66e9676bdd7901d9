#include "dpdk_app/clients/quota.hpp"

#include <fmt/format.h>
#include <sys/resource.h>

#include <fstream>
#include <limits>

#include "common/os/errors.hpp"
#include "host_abi/limits.hpp"

namespace uroce {
namespace {

constexpr std::array<const char*, resource_count> resource_names{
    "protection and XRC domains",
    "CQs",
    "SRQs",
    "QPs",
    "memory keys",
    "multicast groups",
    "sessions with the connection manager",
    "connections to the link",
    "descriptors in the NIC, for open devices and channels (see `ulimit -Hn` where the link "
    "starts)",
    "bytes of queues",
    "mappings",
    "mapped bytes"};

// One, and one that a program has closed and we have not yet seen the end of.
constexpr std::uint64_t cm_sessions_per_process = 2;
constexpr std::uint64_t ring_bytes_per_process = std::uint64_t{16} << 30;
constexpr std::uint64_t mapped_bytes_per_process = std::uint64_t{16} << 40;
constexpr std::uint64_t held_bytes_per_process = std::uint64_t{256} << 20;
constexpr std::uint64_t held_bytes_per_link = held_bytes_per_process * abi::shares_of_a_link;

// Most descriptors stand for a mapping too, so more would only run into the limit on those.
constexpr std::uint64_t most_descriptors = 32768;
constexpr std::uint64_t usual_max_map_count = 65530;

// An eighth stays with the NIC, for its ports and for the descriptors that requests carry.
std::uint64_t descriptors_for_clients() {
    const std::uint64_t limit = soft_limit(RLIMIT_NOFILE);
    return std::min(limit - limit / 8, most_descriptors);
}

// An automatic link inherits the `ulimit -n` that was meant for its command, and has no guests. So
// one process may have about as many there as it can have itself.
std::uint64_t descriptors_for_a_command() {
    constexpr std::uint64_t for_the_nic_and_others = 48;
    const std::uint64_t limit = std::min<std::uint64_t>(soft_limit(RLIMIT_NOFILE), 8192);
    return limit - std::min(limit, for_the_nic_and_others);
}

// The other half is for rings and for the NIC itself.
std::uint64_t mappings_for_regions() {
    std::uint64_t count = usual_max_map_count;
    std::ifstream("/proc/sys/vm/max_map_count") >> count;
    return count / 2;
}

template <typename Key>
std::shared_ptr<Account> find_or_open(std::map<Key, std::weak_ptr<Account>>& accounts,
                                      const Key& key, Account fresh, std::uint64_t held_bytes) {
    if (std::shared_ptr<Account> found = accounts[key].lock()) return found;
    std::erase_if(accounts, [](const auto& entry) { return entry.second.expired(); });
    fresh.hold_quota = std::make_shared<HoldQuota>(held_bytes, fresh.parent->hold_quota);
    auto opened = std::make_shared<Account>(std::move(fresh));
    accounts[key] = opened;
    return opened;
}

}  // namespace

Charge::Charge(std::shared_ptr<Account> account, Resource resource, std::uint64_t amount)
    : resource_(static_cast<std::size_t>(resource)), amount_(amount) {
    for (const Account* payer = account.get(); payer != nullptr; payer = payer->parent.get()) {
        if (amount <= payer->limits[resource_] - payer->used[resource_]) continue;
        throw Error(ENOMEM, fmt::format("{} may have no more than {} {}", payer->holder,
                                        payer->limits[resource_], resource_names[resource_]));
    }
    account_ = std::move(account);
    for (Account* payer = account_.get(); payer != nullptr; payer = payer->parent.get())
        payer->used[resource_] += amount_;
}

Charge& Charge::operator=(Charge&& other) noexcept {
    std::swap(account_, other.account_);
    std::swap(resource_, other.resource_);
    std::swap(amount_, other.amount_);
    return *this;
}

Charge::~Charge() {
    for (Account* payer = account_.get(); payer != nullptr; payer = payer->parent.get())
        payer->used[resource_] -= amount_;
}

bool Caller::is_guest() const {
    return identity.user != 0 && identity.user != ::geteuid();
}

void Caller::insist_on_owner(const char* deed) const {
    if (is_guest()) throw Error(EPERM, fmt::format("only its owner and root may {}", deed));
}

Accounts::Accounts(bool link_is_automatic) : link_(std::make_shared<Account>(Account{"a link"})) {
    link_->hold_quota = std::make_shared<HoldQuota>(held_bytes_per_link);
    const auto set = [this](Resource resource, std::uint64_t for_process, std::uint64_t for_link) {
        const auto index = static_cast<std::size_t>(resource);
        process_limits_[index] = for_process;
        guest_limits_[index] = for_link / 2;
        link_->limits[index] = for_link;
    };
    const auto share = [&](Resource resource, std::uint64_t for_process) {
        set(resource, for_process, for_process * abi::shares_of_a_link);
    };
    const std::uint64_t all_fds = descriptors_for_clients() / abi::shares_of_a_link;
    // An open device takes six descriptors or more, so those run out first, and with a reason.
    const std::uint64_t socket_fds = all_fds / 5;

    using enum Resource;
    share(domains, abi::max_pds);
    share(cqs, abi::max_cqs);
    share(srqs, abi::max_srqs);
    share(qps, abi::max_qps);
    share(keys, abi::max_keys);
    share(multicast_groups, abi::max_multicast_groups);
    set(cm_sessions, cm_sessions_per_process, socket_fds * abi::shares_of_a_link);
    share(sockets, socket_fds);
    share(descriptors, all_fds - socket_fds);
    if (const std::uint64_t most = descriptors_for_a_command(); link_is_automatic) {
        const std::uint64_t usual = all_fds - socket_fds;
        set(descriptors, std::max(most, usual), std::max(most + 16, usual * abi::shares_of_a_link));
    }
    share(ring_bytes, ring_bytes_per_process);
    set(mappings, mappings_for_regions() / 2, mappings_for_regions());
    share(mapped_bytes, mapped_bytes_per_process);
}

Caller Accounts::identify(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        throw_errno("identify a client");
    }
    return caller_for(peer.uid, peer.pid);
}

Caller Accounts::caller_for(uid_t user, pid_t process) {
    if (process == 0) {
        hidden_processes_ = hidden_processes_ % std::numeric_limits<std::int32_t>::max() + 1;
        process = -hidden_processes_;
    }
    Caller caller{{user, process}};
    const std::shared_ptr<Account> parent =
        caller.is_guest()
            ? find_or_open(guests_, user, {"a guest of the link", guest_limits_, link_},
                           held_bytes_per_link / 2)
            : link_;
    caller.account = find_or_open(processes_, caller.identity,
                                  {"a process", process_limits_, parent}, held_bytes_per_process);
    return caller;
}

}  // namespace uroce
