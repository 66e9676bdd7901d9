#include "dpdk_app/dataplane/pollers.hpp"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>

namespace uroce {
namespace {

void add(Pollers::Whereabouts& whereabouts, CoreMark poller) {
    if (poller == CoreMark::none) return;
    (poller == this_core() ? whereabouts.here : whereabouts.elsewhere) = true;
}

// A thread that has set its bit may not be in the futex yet, so the futex must change too.
void wake_sleepers(abi::Mailbox& mailbox) {
    if (mailbox.sleepers.exchange(0) == 0) return;
    mailbox.news.fetch_add(1);
    ::syscall(SYS_futex, &mailbox.news, FUTEX_WAKE, INT_MAX);
}

void recall_lenders(abi::Mailbox& mailbox) {
    if ((mailbox.sleepers.load() & abi::Mailbox::lender) != 0) wake_sleepers(mailbox);
}

}  // namespace

Pollers::Whereabouts Pollers::tell_news() {
    Whereabouts told;
    for (Doorbells* client : clients_) {
        if (!client->mailbox->take_news()) continue;
        abi::Mailbox& mailbox = client->mailbox->shared();
        mailbox.news.fetch_add(1);
        if (mailbox.sleepers.load() != 0) client->must_wake = true;
        add(told, mailbox.poller_core.load(std::memory_order_relaxed));
    }
    return told;
}

void Pollers::wake(bool all_lenders) {
    for (Doorbells* client : clients_) {
        abi::Mailbox& mailbox = client->mailbox->shared();
        if (client->must_wake.load(std::memory_order_relaxed) &&
            client->must_wake.exchange(false)) {
            wake_sleepers(mailbox);
        } else if (all_lenders) {
            recall_lenders(mailbox);
        }
    }
}

void Pollers::announce(abi::BusyCores cores) {
    for (Doorbells* client : clients_) {
        std::atomic<abi::BusyCores>& announced = client->pages[core_].busy_cores;
        if (announced.load(std::memory_order_relaxed) == cores) continue;
        announced.store(cores);
        if (cores == abi::BusyCores{}) recall_lenders(client->mailbox->shared());
    }
}

Pollers::Whereabouts Pollers::take_census() {
    Whereabouts all;
    for (Doorbells* client : clients_)
        add(all, client->mailbox->shared().poller_core.exchange(CoreMark::none));
    return all;
}

}  // namespace uroce
