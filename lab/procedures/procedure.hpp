// The procedures, and what each needs of the switch and the tester.
#pragma once

#include <span>
#include <string_view>

#include "lab/procedures/trial.hpp"

namespace uroce::tester {

enum class Need : std::uint8_t { either, on, off };

struct Procedure {
    std::string_view name;
    void (*run)(Trial& trial);

    // Of the switch
    Need pfc = Need::either;
    Need ecn = Need::either;
    Need watchdog = Need::either;

    // Of its turns
    unsigned least_senders = 1;
    bool takes_more_senders = false;
    // The senders together offer this many times the receiver's rate, or failing that the least.
    double overload = 0;
    double least_overload = overload;
    bool tests_one_sender = false;    // the others only help
    bool ends_with_everyone = false;  // a last turn has all other ports send
    bool widens_if_unsure = false;    // a turn that could not tell is given all other ports
    bool confirms_failure = false;    // a stall in the switch's own clock could cause one
    unsigned least_attempts = 1;      // more, if chance alone can leave a turn inconclusive

    // Of the tester
    bool storms = false;          // the receiver sends pauses
    bool watches_pauses = false;  // the senders see them
    bool passes_if_mute = false;  // it would pass even if the storm never left the port
    double flows_at_a_port = 1;   // how many times `load` a port carries at most

    // The keys that a test of it takes besides the common ones, with spaces between, and defaults.
    std::string_view keys;
    double load = 1;
    double tolerance = 0.05;
    unsigned brevity = 1;  // by default it lasts the usual duration, divided by this
};

// Those that a plan may list.
std::span<const Procedure> procedures();
const Procedure& procedure_that_runs(void (*run)(Trial& trial));
// Not among them: it runs before each phase.
extern const Procedure preflight;

double slowest_rate(const Setup& setup, const Turn& turn);

void run_preflight(Trial& trial);
void run_port_rate(Trial& trial);
void run_priorities(Trial& trial);
void run_queue_shares(Trial& trial);
void run_baseline(Trial& trial);
void run_pause_honoured(Trial& trial);
void run_lossy_ignores_pfc(Trial& trial);
void run_headroom(Trial& trial);
void run_watchdog(Trial& trial);
void run_victim_flow(Trial& trial);
void run_ecn_curve(Trial& trial);
void run_incast_pfc(Trial& trial);
void run_incast_dcqcn(Trial& trial);
void run_fairness(Trial& trial);
void run_go_back_n(Trial& trial);

}  // namespace uroce::tester
