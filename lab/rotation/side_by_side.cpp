#include "lab/rotation/side_by_side.hpp"

#include <deque>
#include <semaphore>
#include <thread>

namespace uroce::tester {
namespace {

// Unwinds a job that will not be continued.
struct Abandoned {};

// A job's own view of the bed. Its thread is only a place to keep its stack.
class Lane final : public Testbed {
public:
    enum class State : std::uint8_t { ready, stepping, waiting_for_others, ended };

    Lane(const Job& job, const Time& now, Orders& orders)
        : now_(now), orders_(orders), thread_([this, &job] { run(job); }) {}
    Lane(const Lane&) = delete;
    Lane& operator=(const Lane&) = delete;

    ~Lane() override {
        abandoned_ = true;
        if (state != State::ended) go_on_.release();
    }

    // Until the job's next step.
    void resume() {
        go_on_.release();
        stopped_.acquire();
        if (failure_) std::rethrow_exception(failure_);
    }

    Snapshot step(const Orders& orders, Time duration, const Ports& ports) override {
        orders_.insert(orders.begin(), orders.end());
        due = now_ + duration;
        watched = ports;
        stop(State::stepping);
        return std::exchange(seen, {});
    }

    void wait_for_other_groups() override { stop(State::waiting_for_others); }

    State state = State::ready;
    Time due{};
    Ports watched;
    Snapshot seen;

private:
    void stop(State why) {
        state = why;
        stopped_.release();
        await_turn();
    }

    void await_turn() {
        go_on_.acquire();
        if (abandoned_) throw Abandoned{};
    }

    void run(const Job& job) {
        try {
            await_turn();
            job(*this);
        } catch (...) {
            failure_ = std::current_exception();
        }
        state = State::ended;
        stopped_.release();
    }

    const Time& now_;
    Orders& orders_;
    std::binary_semaphore go_on_{0};
    std::binary_semaphore stopped_{0};
    bool abandoned_ = false;
    std::exception_ptr failure_;
    std::jthread thread_;
};

// The lanes whose steps end next.
std::vector<Lane*> next_due(std::deque<Lane>& lanes, Time grain) {
    std::vector<Lane*> due;
    for (Lane& lane : lanes) {
        if (lane.state == Lane::State::stepping) due.push_back(&lane);
    }
    if (due.empty()) return due;
    const Time first = std::ranges::min(due, {}, &Lane::due)->due;
    std::erase_if(due, [&](const Lane* lane) { return lane->due > first + grain; });
    return due;
}

}  // namespace

void run_side_by_side(Testbed& bed, Time grain, const std::vector<Job>& jobs) {
    if (jobs.size() == 1) return jobs.front()(bed);
    Time now{};
    Orders orders;
    std::deque<Lane> lanes;
    for (const Job& job : jobs) lanes.emplace_back(job, now, orders);

    const auto has_ended = [](const Lane& lane) { return lane.state == Lane::State::ended; };
    while (!std::ranges::all_of(lanes, has_ended)) {
        const std::vector<Lane*> due = next_due(lanes, grain);
        if (due.empty()) {
            for (Lane& lane : lanes) {
                if (!has_ended(lane)) lane.resume();
            }
            continue;
        }
        Ports watched;
        for (const Lane* lane : due)
            watched.insert(watched.end(), lane->watched.begin(), lane->watched.end());
        const Time end = std::ranges::max(due, {}, &Lane::due)->due;
        Snapshot seen = bed.step(std::exchange(orders, {}), end - now, watched);
        now = end;
        for (Lane* lane : due) {
            for (const unsigned port : lane->watched) lane->seen.insert(seen.extract(port));
            lane->resume();
        }
    }
}

}  // namespace uroce::tester
