// Runs the tests of one phase, and carries what each has learnt of the ports to the next.
#pragma once

#include "lab/rotation/evidence.hpp"
#include "lab/rotation/result.hpp"

namespace uroce::tester {

class Examiner {
public:
    // `epoch` goes on counting from one phase to the next.
    Examiner(Testbed& testbed, Setup setup, unsigned& epoch)
        : testbed_(testbed), setup_(std::move(setup)), epoch_(epoch) {}

    Result run(const Test& test);

private:
    Evidence gather(Testbed& bed, const Test& test, const Ports& ports, TrafficClass lossless);
    void learn(const Test& test, const Evidence& evidence);

    Testbed& testbed_;
    Setup setup_;
    unsigned& epoch_;
    // Why a port takes no part in further tests. Its fault would show in each under another name.
    std::map<unsigned, std::string> left_out_;
};

}  // namespace uroce::tester
