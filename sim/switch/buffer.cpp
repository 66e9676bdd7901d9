// Which frames the buffer admits, and the pauses that keep it from having to refuse any.
#include "sim/switch/switch.hpp"

namespace uroce::sim {
namespace {

std::uint64_t share_of(std::uint64_t bytes, double alpha) {
    return static_cast<std::uint64_t>(static_cast<double>(bytes) * alpha);
}

MacAddress address_of_port(unsigned port) {
    return {
        0x02, 0x53, 0x57, 0, static_cast<std::uint8_t>(port >> 8), static_cast<std::uint8_t>(port)};
}

}  // namespace

std::uint64_t Switch::xoff_bytes(const Port& port) const {
    return port.settings.pfc.xoff_bytes.value_or(share_of(free_bytes(), port.settings.pfc.alpha));
}

// A lossy frame is judged by the queue that it joins, and a lossless one by where it came from.
bool Switch::admit(Queued& entry, Port& to, unsigned priority) {
    Port& from = *entry.source;
    const std::uint64_t bytes = entry.frame.size();
    const bool whole_port = from.settings.pfc.global == GlobalPause::on;
    if (!whole_port && !contains(from.settings.pfc.priorities, priority)) {
        const std::uint64_t limit =
            to.settings.lossy_limit_bytes.value_or(share_of(free_bytes(), to.settings.lossy_alpha));
        if (bytes > free_bytes() || to.queues[priority].bytes + bytes > limit) {
            ++to.counters.priorities[priority].drop_queue;
            return false;
        }
        used_bytes_ += bytes;
        return true;
    }

    const auto index = static_cast<std::uint8_t>(whole_port ? 0 : priority);
    entry.account = index;
    Account& account = from.accounts[index];
    if (bytes <= free_bytes() && account.shared_bytes + bytes <= xoff_bytes(from)) {
        account.shared_bytes += bytes;
        used_bytes_ += bytes;
        return true;
    }
    PriorityCounters& counters = from.counters.priorities[priority];
    const bool fits = account.headroom_bytes + bytes <= from.settings.headroom_bytes();
    if (fits) {
        account.headroom_bytes += bytes;
        counters.peak_headroom_bytes =
            std::max(counters.peak_headroom_bytes, account.headroom_bytes);
    } else {
        ++counters.drop_headroom;
    }
    // Only a frame that leaves can end a pause.
    if (account.shared_bytes + account.headroom_bytes != 0) set_pausing(from, index, true);
    return fits;
}

// Headroom is given back first, since the next pause will need all of it.
void Switch::release(const Queued& entry) {
    const std::uint64_t bytes = entry.frame.size();
    if (!entry.account) {
        used_bytes_ -= bytes;
        return;
    }
    Port& from = *entry.source;
    Account& account = from.accounts[*entry.account];
    const std::uint64_t of_headroom = std::min(bytes, account.headroom_bytes);
    account.headroom_bytes -= of_headroom;
    account.shared_bytes -= bytes - of_headroom;
    used_bytes_ -= bytes - of_headroom;

    const std::uint64_t xoff = xoff_bytes(from);
    const std::uint64_t xon = xoff - std::min(xoff, from.settings.pfc.xon_offset_bytes);
    if (account.headroom_bytes == 0 && account.shared_bytes <= xon) {
        set_pausing(from, *entry.account, false);
    }
}

void Switch::set_pausing(Port& port, unsigned account, bool pausing) {
    if (!port.settings.pfc.sends) return;
    if (std::exchange(port.accounts[account].pausing, pausing) == pausing) return;
    port.pauses_due |= only_priority(account);
    wake(port);
}

// One frame tells of every account that is due. A pause is renewed when half of it has passed.
Bytes Switch::make_pause(Port& port, Time now) {
    const PfcSettings& pfc = port.settings.pfc;
    const Time half = wire::pause_time(pfc.quanta, port.settings.bits_per_second) / 2;
    wire::Pause pause{pfc.global == GlobalPause::on, std::exchange(port.pauses_due, 0), {}};
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (!contains(pause.priorities, priority)) continue;
        Account& account = port.accounts[priority];
        pause.quanta[priority] = account.pausing ? pfc.quanta : 0;
        account.refresh_at = account.pausing ? now + half : never;
        expect(account.refresh_at);
        ++(pause.global ? port.counters.tx_global_pause
                        : port.counters.priorities[priority].tx_pause);
    }
    Bytes frame(wire::least_frame_bytes);
    wire::write_pause(frame.data(), address_of_port(port.index), pause);
    return frame;
}

}  // namespace uroce::sim
