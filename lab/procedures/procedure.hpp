// The procedures, what each needs of the switch and the tester, and how a test gets its verdict.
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

    // Of the tester
    unsigned least_senders = 1;
    bool takes_more_senders = false;
    bool storms = false;          // the receiver sends pauses
    bool watches_pauses = false;  // the senders see them
    bool passes_if_mute = false;  // it would pass even if the storm never left the port
    double flows_at_a_port = 1;   // how many times `load` a port carries at most

    // The keys that a test of it takes besides the common ones, with spaces between, and defaults.
    std::string_view keys;
    double load = 1;
    double tolerance = 0.05;
};

std::span<const Procedure> procedures();
// Not among them: it runs before each phase, on all the ports that the phase uses.
extern const Procedure preflight;

// A failure stands only if the tester cannot have caused it.
Result run_test(Testbed& testbed, const Setup& setup, const Test& test, unsigned& epoch);

// Whether a preflight has found the ports able to exchange frames of full size.
bool lets_tests_run(const Result& preflight_result);

void run_preflight(Trial& trial);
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
