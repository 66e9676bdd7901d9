// How much of a link one process, and one guest, may hold. What they cannot take is left for
// others.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <map>
#include <memory>

#include "verbs_core/hold_quota.hpp"
#include "verbs_core/numbers.hpp"

namespace uroce {

enum class Resource : std::uint8_t {
    domains,
    cqs,
    srqs,
    qps,
    keys,
    multicast_groups,
    cm_sessions,
    sockets,
    descriptors,
    ring_bytes,
    mappings,
    mapped_bytes,
};
inline constexpr std::size_t resource_count = static_cast<std::size_t>(Resource::mapped_bytes) + 1;

using Amounts = std::array<std::uint64_t, resource_count>;

// What is charged to an account is charged to its parent too.
struct Account {
    const char* holder;
    Amounts limits;
    std::shared_ptr<Account> parent;
    std::shared_ptr<HoldQuota> hold_quota;
    Amounts used{};
};

// Holds an amount of a resource for as long as it lives.
class Charge {
public:
    Charge() = default;
    // Throws ENOMEM, saying whose limit it is.
    Charge(std::shared_ptr<Account> account, Resource resource, std::uint64_t amount);
    Charge(Charge&&) = default;
    Charge& operator=(Charge&& other) noexcept;
    ~Charge();

private:
    std::shared_ptr<Account> account_;
    std::size_t resource_ = 0;
    std::uint64_t amount_ = 0;
};

// The process at the other end of a control socket.
struct Caller {
    // Neither the link's owner nor root.
    bool is_guest() const;
    // Throws EPERM for a guest.
    void insist_on_owner(const char* deed) const;
    // 0 if the process is outside our PID namespace.
    pid_t pid() const { return std::max(identity.process, 0); }

    Charge charge(Resource resource, std::uint64_t amount = 1) const {
        return {account, resource, amount};
    }

    Owner identity;
    std::shared_ptr<Account> account;
};

class Accounts {
public:
    // Divides up the descriptors and mappings that the kernel allows this process.
    explicit Accounts(bool link_is_automatic);

    Caller identify(int socket);
    // A `process` of 0 is unknown, and gets an account of its own.
    Caller caller_for(uid_t user, pid_t process);

private:
    std::shared_ptr<Account> link_;
    Amounts process_limits_{};
    Amounts guest_limits_{};
    std::map<uid_t, std::weak_ptr<Account>> guests_;
    std::map<Owner, std::weak_ptr<Account>> processes_;
    std::int32_t hidden_processes_ = 0;
};

}  // namespace uroce
