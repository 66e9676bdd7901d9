#include "verbs_core/cm/port_table.hpp"

#include <algorithm>
#include <bit>
#include <cerrno>

#include "common/net/address.hpp"

namespace uroce::cm {
namespace {

using Binding = PortTable::Binding;

struct PortRange {
    std::uint32_t first;
    std::uint32_t count;
};
constexpr std::uint32_t ports_in_a_word = 64;  // both ranges are whole words of the bitmap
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
    const Binding binding{address.ip, address.is_wildcard(), options.ipv6_only != 0,
                          options.reuse_address != 0};
    const std::uint64_t service = service_id(space, address.port);
    if (conflicts(binding, service)) return EADDRINUSE;
    add(id, service, binding);
    return 0;
}

void PortTable::unbind(abi::Handle id, std::uint64_t service) {
    auto& counts = by_service_.at(service);
    const auto count = counts.find(by_id_.extract(id).mapped());
    if (--count->second == 0) counts.erase(count);
    if (!counts.empty()) return;
    by_service_.erase(service);
    const auto port = static_cast<std::uint16_t>(service);
    taken_ports_[service - port][port / ports_in_a_word] &= ~(1ULL << port % ports_in_a_word);
}

void PortTable::set_options(abi::Handle id, std::uint64_t service, const abi::CmOptions& options) {
    Binding binding = by_id_.at(id);
    binding.ipv6_only = options.ipv6_only != 0;
    binding.reusable = options.reuse_address != 0;
    replace(id, service, binding);
}

Binding PortTable::as_listener(abi::Handle id) const {
    Binding binding = by_id_.at(id);
    binding.reusable = false;
    binding.listener = id;
    return binding;
}

bool PortTable::may_listen(abi::Handle id, std::uint64_t service) const {
    return !conflicts(as_listener(id), service, &by_id_.at(id));
}

void PortTable::listen(abi::Handle id, std::uint64_t service) {
    replace(id, service, as_listener(id));
}

void PortTable::narrow(abi::Handle id, std::uint64_t service, const Gid& ip) {
    Binding binding = by_id_.at(id);
    binding.ip = ip;
    binding.wildcard = false;
    replace(id, service, binding);
}

abi::Handle PortTable::listener(std::uint64_t service, const Gid& ip) const {
    const auto found = by_service_.find(service);
    if (found == by_service_.end()) return 0;
    for (const auto& [binding, count] : found->second) {
        if (binding.listener != 0 && covers(binding, ip)) return binding.listener;
    }
    return 0;
}

std::uint16_t PortTable::free_port(abi::CmPortSpace space) {
    const PortBits& taken = taken_ports_[service_id(space, 0)];
    for (const auto [first, count] : ephemeral_ranges) {
        const auto start = static_cast<std::uint32_t>(random_() % count);
        const auto first_bit = static_cast<int>(start % ports_in_a_word);
        for (std::uint32_t step = 0; step < count; step += ports_in_a_word) {
            const std::uint32_t word = (first + (start + step) % count) / ports_in_a_word;
            if (~taken[word] == 0) continue;
            const int bit = first_bit + std::countr_one(std::rotr(taken[word], first_bit));
            return static_cast<std::uint16_t>(word * ports_in_a_word + bit % ports_in_a_word);
        }
    }
    return 0;
}

bool PortTable::conflicts(const Binding& binding, std::uint64_t service, const Binding* own) const {
    const auto found = by_service_.find(service);
    if (found == by_service_.end()) return false;
    return std::ranges::any_of(found->second, [&](const auto& entry) {
        const auto& [other, count] = entry;
        if (own != nullptr && other == *own && count == 1) return false;
        return !(other.reusable && binding.reusable) &&
               (covers(other, binding.ip) || covers(binding, other.ip));
    });
}

void PortTable::add(abi::Handle id, std::uint64_t service, const Binding& binding) {
    by_id_[id] = binding;
    ++by_service_[service][binding];
    const auto port = static_cast<std::uint16_t>(service);
    taken_ports_[service - port][port / ports_in_a_word] |= 1ULL << port % ports_in_a_word;
}

void PortTable::replace(abi::Handle id, std::uint64_t service, const Binding& binding) {
    unbind(id, service);
    add(id, service, binding);
}

}  // namespace uroce::cm
