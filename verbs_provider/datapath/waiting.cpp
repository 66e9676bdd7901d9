#include "verbs_provider/datapath/waiting.hpp"

#include <sched.h>

#include "common/os/clock.hpp"
#include "common/os/yield_record.hpp"
#include "verbs_provider/objects/completion_queue.hpp"

namespace uroce::provider {
namespace {

using namespace std::chrono_literals;

// A timer that ends before the kernel's next tick must be programmed, which in a virtual machine
// costs as much as the rest of the sleep.
constexpr Time longest_sleep = 5ms;
// News from one device ends no sleep on another's.
constexpr Time nap_among_devices = 50us;
// A thread that takes longer than this over a round has other work, and never sleeps.
constexpr Time longest_idle_round = 20us;
// On the core of the cable's other end, yielding answers a lone message soonest. This is well above
// a round trip with sleeps in it, or one slow round trip would bring on the next.
constexpr Time patience = 200us;
constexpr unsigned most_polls_in_a_round = 64;

// A yield that takes this long has run another thread, which is likely to have sent us something.
constexpr Time least_handover = 1500ns;
constexpr Time watch_after_handover = 6us;
// With a core of its own, a thread stays in the poll only so that the NIC can leave it parcels.
constexpr Time watch_on_own_core = 500ns;
constexpr unsigned watches_after_completion = 200;

// A thread's empty polls go in rounds, each from one CQ back to the same, and it waits between
// them.
struct Poller {
    const CompletionQueue* first = nullptr;
    unsigned polls = 0;
    unsigned rounds = 0;  // since the last completion
    bool several_devices = false;
    const Mailbox* mailbox = nullptr;
    std::uint32_t known_news = 0;  // as the round began
    Time began{};
    Time idle_since{};
    YieldRecord yields;
};

[[gnu::tls_model("initial-exec")]] constinit thread_local Poller poller;

void watch_for_news(const Mailbox& mailbox, Time until) {
    while (mailbox.news() == poller.known_news && monotonic_now() < until) {
    }
}

void give_way(Mailbox& mailbox, const abi::DoorbellPage& nic, CoreMark core) {
    const Time now = monotonic_now();
    mailbox.note_poller_on(core);
    if (mailbox.news() != poller.known_news) return;

    const Time longest = poller.several_devices ? nap_among_devices : longest_sleep;
    if (now - poller.began < longest_idle_round) {
        const abi::BusyCores busy = nic.busy_cores.load(std::memory_order_relaxed);
        const bool impatient = busy.streaming || now - poller.idle_since >= patience;
        if (core == busy.nic || (core == busy.peer && impatient))
            return mailbox.lend_core(poller.known_news, longest, nic);
        if (poller.yields.advise_blocking(now)) {
            // A sleep that no news ends may have kept the thread from something else.
            if (!mailbox.await_news(poller.known_news, std::min(longest, poller.yields.period())) &&
                !poller.several_devices)
                poller.yields.forget();
            return;
        }
    }

    ::sched_yield();
    const Time returned = monotonic_now();
    const abi::BusyCores busy = nic.busy_cores.load(std::memory_order_relaxed);
    if (core == busy.nic) return;
    if (core != busy.peer) poller.yields.note(now, returned);
    if (returned - now >= least_handover && busy.nic != CoreMark::none)
        watch_for_news(mailbox, returned + watch_after_handover);
}

}  // namespace

bool wait_if_idle(CompletionQueue& queue) {
    const CoreMark core = this_core();
    const abi::DoorbellPage& nic = *queue.doorbell_page;
    const bool shares_cores = nic.should_give_way(core);
    if (!shares_cores && poller.rounds >= watches_after_completion) return false;

    Mailbox& mailbox = *queue.mailbox;
    const bool ends_round = poller.first == &queue;
    if (poller.first != nullptr && !ends_round && ++poller.polls < most_polls_in_a_round) {
        poller.several_devices |= poller.mailbox != &mailbox;
        return false;
    }
    // A round that is cut short may have missed a CQ, so it is no ground for sleeping.
    const bool waits = poller.first != nullptr;
    if (waits) {
        if (!ends_round) {
            poller.began = {};
            poller.known_news = mailbox.news();
        }
        mailbox.attend([&] {
            if (shares_cores) return give_way(mailbox, nic, core);
            ++poller.rounds;
            watch_for_news(mailbox, monotonic_now() + watch_on_own_core);
        });
    }
    poller.first = &queue;
    poller.polls = 0;
    poller.several_devices = false;
    poller.mailbox = &mailbox;
    poller.known_news = mailbox.news();
    if (shares_cores) poller.began = monotonic_now();
    if (!waits) poller.idle_since = poller.began;
    return waits;
}

void note_completions() {
    poller.first = nullptr;
    poller.rounds = 0;
}

}  // namespace uroce::provider
