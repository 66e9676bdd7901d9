#include "verbs_provider/datapath/waiting.hpp"

#include <sched.h>

#include "common/os/clock.hpp"
#include "verbs_provider/objects/completion_queue.hpp"

namespace uroce::provider {
namespace {

using namespace std::chrono_literals;

long knob(const char* name, long usual) { const char* v = getenv(name); return v ? atol(v) : usual; }
const Time late_yield = 1us * knob("K_LATE", 50);
const Time longest_sleep = 1us * knob("K_SLEEP", 5000);
const Time most_period = 1us * knob("K_PERIOD", 200000);
const Time spin_first = 1ns * knob("K_SPIN", 0);

constexpr unsigned longest_round = 64;

struct Poller {
    const CompletionQueue* first;
    unsigned polls;
    std::uint32_t known_news;
    Time sleeps_until;
    Time period;
};

[[gnu::tls_model("initial-exec")]] thread_local Poller poller;

void give_way(CompletionQueue& queue) {
    const Time began = monotonic_now();
    const auto linger = [&](Time from) { while (queue.mailbox->news() == poller.known_news && monotonic_now() - from < spin_first) __builtin_ia32_pause(); };
    if (began < poller.sleeps_until || late_yield == Time{}) {
        queue.mailbox->await_news(poller.known_news, longest_sleep);
        return;
    }
    ::sched_yield();
    const Time returned = monotonic_now();
    if (returned - began > 2us) linger(returned);
    if (returned - began < late_yield) return;
    const bool again = began - poller.sleeps_until < 10ms;
    poller.period = again ? std::clamp<Time>(4 * poller.period, 1ms, most_period) : 1ms;
    poller.sleeps_until = returned + poller.period;
}

}  // namespace

bool wait_if_idle(CompletionQueue& queue) {
    if (!queue.doorbell_page->should_yield(::sched_getcpu())) return false;
    const bool waits = poller.first == &queue;
    if (poller.first != nullptr && !waits && ++poller.polls < longest_round) return false;
    if (waits) queue.mailbox->attend([&] { give_way(queue); });
    poller.first = &queue;
    poller.polls = 0;
    poller.known_news = queue.mailbox->news();
    return waits;
}

void note_completions() {
    poller.first = nullptr;
}

}  // namespace uroce::provider
