#pragma once

#include "host_abi/verbs.hpp"

namespace uroce {

// The host's side of a queue. It is called on a dataplane core in the middle of its work, so it
// must not call back.
class Observer {
public:
    virtual ~Observer() = default;
    virtual void on_event(abi::AsyncEventType type) = 0;
    // For an armed completion queue.
    virtual void on_completion() {}
    // For a QP, which says why in `failure`, and has yet to be flushed.
    virtual void on_failure() {}
};

}  // namespace uroce
