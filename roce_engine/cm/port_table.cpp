#include "roce_engine/cm/port_table.hpp"

#include <algorithm>
#include <cerrno>

#include "roce_engine/cm/messages.hpp"
#include "roce_engine/wire/address.hpp"

namespace uroce::cm {
namespace {

using Binding = PortTable::Binding;

struct PortRange {
    std::uint32_t first;
    std::uint32_t count;
};
// Servers choose their ports from the second range, so it is a last resort.
constexpr std::array<PortRange, 2> ephemeral_ranges{{{32768, 32768}, {1024, 31744}}};

bool covers(const Binding& binding, const Gid& ip) {
    if (!binding.wildcard) return binding.ip == ip;
    if (is_ipv4(binding.ip)) return is_ipv4(ip);
    return !binding.ipv6_only || !is_ipv4(ip);
}

}  // namespace

int PortTable::bind(abi::Handle id, abi::CmPortSpace space, abi::CmAddress& address,
                    const abi::CmOptions& options) {
    if (address.port == 0) address.port = free_port(space);
    if (address.port == 0) return EADDRNOTAVAIL;
    const Binding binding{id, address.ip, address.is_wildcard(), options.ipv6_only != 0,
                          options.reuse_address != 0};
    const std::uint64_t service = service_id(space, address.port);
    if (conflicts(binding, service)) return EADDRINUSE;
    by_service_[service].push_back(binding);
    return 0;
}

void PortTable::unbind(abi::Handle id, std::uint64_t service) {
    std::vector<Binding>& bindings = by_service_.at(service);
    std::erase_if(bindings, [&](const Binding& binding) { return binding.id == id; });
    if (bindings.empty()) by_service_.erase(service);
}

void PortTable::set_options(abi::Handle id, std::uint64_t service, const abi::CmOptions& options) {
    Binding& binding = binding_of(id, service);
    binding.ipv6_only = options.ipv6_only != 0;
    binding.reusable = options.reuse_address != 0;
}

int PortTable::listen(abi::Handle id, std::uint64_t service) {
    Binding& binding = binding_of(id, service);
    Binding listener = binding;
    listener.reusable = false;
    listener.listening = true;
    if (conflicts(listener, service)) return EADDRINUSE;
    binding = listener;
    return 0;
}

void PortTable::narrow(abi::Handle id, std::uint64_t service, const Gid& ip) {
    Binding& binding = binding_of(id, service);
    binding.ip = ip;
    binding.wildcard = false;
}

abi::Handle PortTable::listener(std::uint64_t service, const Gid& ip) const {
    const auto found = by_service_.find(service);
    if (found == by_service_.end()) return 0;
    for (const Binding& binding : found->second) {
        if (binding.listening && covers(binding, ip)) return binding.id;
    }
    return 0;
}

std::uint16_t PortTable::free_port(abi::CmPortSpace space) {
    for (const auto [first, count] : ephemeral_ranges) {
        const std::uint64_t start = random_() % count;
        for (std::uint32_t step = 0; step < count; ++step) {
            const auto port = static_cast<std::uint16_t>(first + (start + step) % count);
            if (!by_service_.contains(service_id(space, port))) return port;
        }
    }
    return 0;
}

bool PortTable::conflicts(const Binding& binding, std::uint64_t service) const {
    const auto found = by_service_.find(service);
    if (found == by_service_.end()) return false;
    return std::ranges::any_of(found->second, [&](const Binding& other) {
        return other.id != binding.id && !(other.reusable && binding.reusable) &&
               (covers(other, binding.ip) || covers(binding, other.ip));
    });
}

Binding& PortTable::binding_of(abi::Handle id, std::uint64_t service) {
    return *std::ranges::find(by_service_.at(service), id, &Binding::id);
}

}  // namespace uroce::cm
