#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

using enum Need;

// clang-format off
constexpr auto table = std::to_array<Procedure>({
    {.name = "port-rate", .run = run_port_rate,
     .takes_more_senders = true, .overload = 2, .least_overload = 0, .confirms_failure = true,
     .keys = "duration tolerance", .brevity = 10},
    {.name = "priorities", .run = run_priorities,
     .least_senders = 2, .takes_more_senders = true, .overload = 1.5, .tests_one_sender = true},
    {.name = "queue-shares", .run = run_queue_shares,
     .least_senders = 2, .takes_more_senders = true, .overload = 2, .least_overload = 1.25,
     .confirms_failure = true, .keys = "duration tolerance", .brevity = 16},
    {.name = "baseline", .run = run_baseline,
     .watches_pauses = true, .keys = "duration load", .load = 0.9},
    {.name = "pause-honoured", .run = run_pause_honoured, .pfc = on, .watchdog = off,
     .storms = true, .watches_pauses = true, .flows_at_a_port = 2,
     .keys = "duration load", .load = 0.4},
    {.name = "lossy-ignores-pfc", .run = run_lossy_ignores_pfc,
     .storms = true, .passes_if_mute = true, .keys = "duration load", .load = 0.5},
    {.name = "headroom", .run = run_headroom, .pfc = on, .watchdog = off,
     .storms = true, .watches_pauses = true, .load = 0.5},
    {.name = "watchdog", .run = run_watchdog, .pfc = on, .watchdog = on, .confirms_failure = true,
     .storms = true, .watches_pauses = true, .keys = "tolerance", .load = 0.01},
    {.name = "victim-flow", .run = run_victim_flow, .pfc = on, .watchdog = off,
     .least_senders = 2, .tests_one_sender = true,
     .storms = true, .watches_pauses = true, .flows_at_a_port = 3,
     .keys = "duration load tolerance", .load = 0.3},
    {.name = "ecn-curve", .run = run_ecn_curve, .pfc = on, .ecn = on, .watchdog = off,
     .takes_more_senders = true, .widens_if_unsure = true, .storms = true, .watches_pauses = true,
     .keys = "rounds tolerance confidence", .load = 0.1},
    {.name = "incast-pfc", .run = run_incast_pfc, .pfc = on,
     .least_senders = 2, .takes_more_senders = true, .overload = 1.1, .ends_with_everyone = true,
     .watches_pauses = true, .keys = "duration load tolerance"},
    {.name = "incast-dcqcn", .run = run_incast_dcqcn, .pfc = on, .ecn = on,
     .least_senders = 2, .takes_more_senders = true, .overload = 1.5, .ends_with_everyone = true,
     .watches_pauses = true, .keys = "duration tolerance"},
    // At one start in a hundred, DCQCN settles on uneven rates and keeps them.
    {.name = "fairness", .run = run_fairness, .pfc = on, .ecn = on,
     .least_senders = 2, .takes_more_senders = true, .overload = 1.5, .least_attempts = 4,
     .watches_pauses = true, .keys = "duration flows tolerance", .tolerance = 0.3},
    {.name = "go-back-n", .run = run_go_back_n, .keys = "psn", .load = 0.1},
});
// clang-format on

}  // namespace

const Procedure preflight{.name = "preflight", .run = run_preflight, .load = 0.01};

std::span<const Procedure> procedures() {
    return table;
}

const Procedure& procedure_that_runs(void (*run)(Trial& trial)) {
    return *std::ranges::find(table, run, &Procedure::run);
}

double slowest_rate(const Setup& setup, const Turn& turn) {
    double slowest = setup.rate(turn.receiver);
    for (const unsigned port : turn.senders) slowest = std::min(slowest, setup.rate(port));
    return slowest;
}

}  // namespace uroce::tester
