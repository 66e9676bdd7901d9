#include "lab/program/interruptions.hpp"

#include <csignal>
#include <initializer_list>

namespace uroce::tester {
namespace {

volatile std::sig_atomic_t interrupted = 0;

}  // namespace

void catch_interruptions() {
    struct sigaction action {};
    action.sa_handler = [](int) { interrupted = 1; };
    action.sa_flags = SA_RESETHAND | SA_RESTART;  // a second signal ends the process at once
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) ::sigaction(number, &action, nullptr);
}

bool is_interrupted() {
    return interrupted != 0;
}

}  // namespace uroce::tester
