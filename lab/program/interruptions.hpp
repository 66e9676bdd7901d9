// SIGINT, SIGTERM and SIGHUP, which end a run at its next step.
#pragma once

namespace uroce::tester {

void catch_interruptions();
bool is_interrupted();

}  // namespace uroce::tester
