// A link's dataplane cores, as far as its clients' verbs need them. No transport shows here.
#pragma once

#include <functional>

#include "host_abi/doorbell.hpp"
#include "verbs_core/registry.hpp"

namespace uroce {

// One open device's doorbells, and the QPs that they stand for.
struct Doorbells {
    abi::DoorbellPage* pages = nullptr;  // one for each core
    std::vector<QueuePair*> qps;         // by slot
    Mailbox* mailbox = nullptr;
    std::atomic<bool> must_wake = false;  // its sleepers have news
};

class Cores {
public:
    virtual unsigned core_count() const = 0;
    virtual std::unique_ptr<QueuePair> make_qp(const QpSetup& setup) = 0;

    // Runs `work` on one of the cores while all the others wait, and waits for it. It runs between
    // turns, when no frame or copy is in flight, and after a turn that saw every doorbell rung
    // before the call.
    virtual void call(const std::function<void(Registry&)>& work) = 0;

    // Makes a descriptor that becomes readable end a core's blocking. Nobody need ever read it.
    virtual void wake_on(int fd, unsigned core) = 0;
    virtual void stop_waking_on(int fd, unsigned core) = 0;

    // These are for use inside call().
    virtual Time now() const = 0;
    virtual void add(Doorbells& doorbells) = 0;
    virtual void remove(Doorbells& doorbells) = 0;

protected:
    ~Cores() = default;
};

}  // namespace uroce
