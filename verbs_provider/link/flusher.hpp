// Takes the NIC's place once the link has stopped: it completes, as flushed, the work that is left
// in an open device's rings, and what is posted later. It runs in whichever thread polls or waits.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <unordered_map>

#include "common/os/mapping.hpp"
#include "host_abi/control.hpp"
#include "host_abi/pulse.hpp"

namespace uroce::provider {

struct CompletionQueue;
struct WorkQueue;

// A work queue that completes to a CQ.
struct Feed {
    abi::Handle cq;
    WorkQueue* queue;
    abi::QueueKind kind;
    std::uint32_t owner;  // as in abi::Release
    std::uint32_t qpn;
};

class Flusher {
public:
    Flusher(int pulse_fd, int socket);

    // Whether the link may have stopped. This is cheap enough for every empty poll.
    bool may_be_due() const {
        return pulse().has_stopped() || nic_gone_.load(std::memory_order_relaxed);
    }
    // Whether it is certain that none of the NIC's threads can touch anything any more.
    bool nic_has_gone() const;
    // Writes as many flushed completions as the CQ has room for, if the NIC has gone.
    void fill(abi::Handle cq);

    // These two are for a thread that has read an event pipe to its end, which also happens when
    // the program destroys the channel or closes the device. DEVICE_FATAL is owed only once.
    bool take_fatal_event();
    // Returns the handle of one of the channel's CQs that is owed an event, or 0.
    abi::Handle take_cq_event(abi::Handle channel);

    // Keeps the flusher off the rings, while the NIC frees or replaces one.
    using Pause = std::unique_lock<std::mutex>;
    [[nodiscard]] Pause pause() { return Pause(mutex_); }

    void add(CompletionQueue& cq);
    void add(abi::Handle object, const Feed& feed);
    void remove(const Pause& paused, abi::Handle object);
    // Forgets every queue, because the program is closing the device.
    void retire();

private:
    struct Sink {
        CompletionQueue* cq;
        abi::Handle channel;
        std::multimap<abi::Handle, Feed> feeds;  // by QP or SRQ
    };

    const abi::Pulse& pulse() const { return *reinterpret_cast<abi::Pulse*>(pulse_page_.data()); }
    bool confirm_nic_gone();
    void take_over();
    static void finish_prepared(const Sink& sink);
    static void flush_into(const Sink& sink);

    Mapping pulse_page_;
    std::atomic<bool> nic_gone_ = false;
    int socket_;
    std::mutex mutex_;
    std::unordered_map<abi::Handle, Sink> sinks_;  // by CQ
    std::unordered_multimap<abi::Handle, abi::Handle> cqs_of_objects_;
    bool fatal_event_due_ = true;
};

}  // namespace uroce::provider
