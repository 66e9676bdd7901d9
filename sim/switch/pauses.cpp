// The pauses that a port receives, the watchdog that limits them, and the switch's timers.
#include "sim/switch/switch.hpp"

namespace uroce::sim {

void Switch::handle_pause(Port& port, const wire::Pause& pause, Time now) {
    const PfcSettings& pfc = port.settings.pfc;
    PrioritySet obeyed = pfc.obeys ? pfc.priorities : 0;
    if (pause.global) {
        ++port.counters.rx_global_pause;
        obeyed = pfc.obeys && pfc.global != GlobalPause::off ? all_priorities : 0;
    }
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (!contains(pause.priorities, priority)) continue;
        if (!pause.global) ++port.counters.priorities[priority].rx_pause;
        if (!contains(obeyed, priority)) continue;

        Queue& queue = port.queues[priority];
        const bool goes_on = contains(port.paused, priority) && queue.paused_until >= now;
        end_pause(port, priority, now);
        if (pause.quanta[priority] == 0) continue;
        queue.last_pause_at = now;
        if (contains(port.stormed, priority)) continue;
        if (!goes_on) queue.paused_since = now;
        queue.pause_counted_to = now;
        queue.paused_until =
            now + wire::pause_time(pause.quanta[priority], port.settings.bits_per_second);
        port.paused |= only_priority(priority);
        expect(queue.paused_until);
    }
    if (port.watchdog_at == never) arm_watchdog(port, now);
}

void Switch::end_pause(Port& port, unsigned priority, Time at) {
    if (!contains(port.paused, priority)) return;
    const Queue& queue = port.queues[priority];
    port.counters.priorities[priority].rx_pause_ns +=
        (std::min(at, queue.paused_until) - queue.pause_counted_to).count();
    port.paused &= all_but(priority);
    wake(port);
}

void Switch::handle_timeouts(Time now) {
    if (now < deadline_) return;
    deadline_ = never;
    for (Port& port : ports_) handle_port_timeouts(port, now);
}

void Switch::handle_port_timeouts(Port& port, Time now) {
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        if (contains(port.paused, priority)) {
            const Time end = port.queues[priority].paused_until;
            end <= now ? end_pause(port, priority, now) : expect(end);
        }
        Account& account = port.accounts[priority];
        if (account.refresh_at <= now) {
            account.refresh_at = never;
            port.pauses_due |= only_priority(priority);
            wake(port);
        }
        expect(account.refresh_at);
    }
    if (port.watchdog_at <= now) run_watchdog(port, now);
    expect(port.watchdog_at);
}

void Switch::run_watchdog(Port& port, Time now) {
    const WatchdogSettings& watchdog = port.settings.watchdog;
    for (unsigned priority = 0; priority < priority_count; ++priority) {
        const Queue& queue = port.queues[priority];
        PriorityCounters& counters = port.counters.priorities[priority];
        if (contains(port.stormed, priority) && now - queue.last_pause_at >= watchdog.restore) {
            port.stormed &= all_but(priority);
            ++counters.watchdog_restores;
        } else if (contains(port.paused, priority) && now - queue.paused_since >= watchdog.detect) {
            port.stormed |= only_priority(priority);
            ++counters.watchdog_storms;
            end_pause(port, priority, now);
            if (watchdog.drops) flush(port, priority, &PriorityCounters::drop_watchdog);
        }
    }
    arm_watchdog(port, now);
}

// It looks at each multiple of its period, but needs no timer while there is nothing to see.
void Switch::arm_watchdog(Port& port, Time now) {
    const WatchdogSettings& watchdog = port.settings.watchdog;
    const bool needed = watchdog.enabled && (port.paused | port.stormed) != 0;
    port.watchdog_at = needed ? (now / watchdog.poll + 1) * watchdog.poll : never;
    expect(port.watchdog_at);
}

}  // namespace uroce::sim
