// A thread that is expected to block.
#pragma once

#include <unistd.h>

#include <atomic>
#include <fstream>
#include <string>
#include <thread>

#include "tests/verbs_provider/support/process.hpp"

namespace uroce::test {

inline bool is_asleep(pid_t thread) {
    std::string word;
    std::ifstream status("/proc/self/task/" + std::to_string(thread) + "/status");
    while (status >> word && word != "State:") {
    }
    return status >> word && word == "S";
}

class Sleeper {
public:
    // Returns once `body` is asleep, or has returned.
    explicit Sleeper(const std::function<void()>& body)
        : thread_([this, body] {
              id_ = ::gettid();
              body();
              returned_ = true;
          }) {
        check(eventually([&] { return returned_ || is_asleep(id_); }), "the thread never slept");
    }

    bool has_returned() const { return returned_; }

private:
    std::atomic<pid_t> id_ = 0;
    std::atomic<bool> returned_ = false;
    std::jthread thread_;
};

}  // namespace uroce::test
