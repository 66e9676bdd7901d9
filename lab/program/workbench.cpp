#include "lab/program/workbench.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <numeric>

#include "common/os/files.hpp"
#include "lab/beds/real_bed.hpp"
#include "lab/beds/virtual_bed.hpp"
#include "lab/program/interruptions.hpp"
#include "lab/results/calibration_file.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;

// For a switch that was started a moment ago.
constexpr Time cable_patience = 3s;

template <typename Bed>
struct Interruptible final : Bed {
    using Bed::Bed;

    Snapshot step(const Orders& orders, Time duration, const Ports& watched) override {
        if (is_interrupted()) throw std::runtime_error("the run was interrupted");
        return Bed::step(orders, duration, watched);
    }
};

void check_ranks(const Plan& plan, unsigned count) {
    if (plan.is_virtual() && count > 1) {
        throw Mistake(plan.ports.front().origin +
                      ": a plan in virtual time is one process; run it without mpirun");
    }
    const PlannedPort& last = *std::ranges::max_element(plan.ports, {}, &PlannedPort::rank);
    if (last.rank < count) return;
    throw Mistake(
        fmt::format("{}: port {} is on rank {}, so this plan needs `mpirun -n {}`; it has {}",
                    last.origin, last.name, last.rank, last.rank + 1, count));
}

}  // namespace

Workbench::Workbench(const Request& request, Ranks& all_ranks) : ranks(all_ranks) {
    plan = read_plan(on_first_rank([&] { return read_file(request.plan); }), request.plan,
                     request.rehearse);
    plan.seed = request.seed.value_or(plan.seed);
    if (!request.check) check_ranks(plan, ranks.count());
}

std::string Workbench::on_first_rank(const std::function<std::string()>& work, Time patience) {
    std::string own;
    try {
        if (ranks.is_first()) own = work() + '+';
    } catch (const Mistake& mistake) {
        own = mistake.what() + std::string("-");
    }
    std::string text = ranks.all_gather(own, patience).front();
    const bool succeeded = text.back() == '+';
    text.pop_back();
    if (!succeeded) throw Mistake(text);
    return text;
}

void Workbench::say(const std::string& text) const {
    if (!ranks.is_first()) return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);
}

std::unique_ptr<Testbed> Workbench::virtual_bed(const Phase& phase) const {
    return std::make_unique<Interruptible<VirtualBed>>(plan, phase.model);
}

std::unique_ptr<Testbed> Workbench::real_bed() {
    auto bed = std::make_unique<Interruptible<RealBed>>(plan, ranks);
    Ports all(plan.ports.size());
    std::iota(all.begin(), all.end(), 0);
    Session session(*bed, plan.setup, all, plan.setup.lossless.front(), epoch);
    for (unsigned index = 0; index < plan.ports.size(); ++index) {
        const PlannedPort& port = plan.ports[index];
        if (port.is_hardware() ||
            session.run_until([&] { return session.seen(index).port.up; }, cable_patience))
            continue;
        throw Mistake(fmt::format(
            "{}: port {}: nothing is at the other end of {}; start `uroce switch` with that cable",
            port.origin, port.name, port.device));
    }
    return bed;
}

std::vector<Pair> Workbench::ring_of_pairs() const {
    const auto count = static_cast<unsigned>(plan.ports.size());
    std::vector<Pair> pairs;
    pairs.reserve(count);
    const bool one_will_do = count == 2 && plan.setup.rate(0) == plan.setup.rate(1);
    for (unsigned port = 0; port < (one_will_do ? 1 : count); ++port)
        pairs.emplace_back(port, (port + 1) % count);
    return pairs;
}

std::vector<Measurement> Workbench::measure(const std::vector<Pair>& pairs) {
    constexpr std::uint64_t virtual_frames = 2000;
    const bool has_hardware = std::ranges::any_of(plan.ports, &PlannedPort::is_hardware);
    std::vector<Measurement> measurements;
    Plan rewired = plan;
    // NICs agree on the lower of their two rates. Other ports run at the first's.
    const auto join = [&](unsigned a, unsigned b) {
        rewired.setup.ports[a].bits_per_second = rewired.setup.ports[b].bits_per_second =
            has_hardware ? std::min(plan.setup.rate(a), plan.setup.rate(b)) : plan.setup.rate(a);
    };
    for (const auto& [a, b] : pairs) join(a, b);
    std::unique_ptr<Testbed> bed;
    for (const auto& [a, b] : pairs) {
        join(a, b);
        const Time duration =
            plan.is_virtual()
                ? time_for(virtual_frames * plan.setup.payload_bytes, rewired.setup.rate(a))
                : 500ms;
        if (plan.is_virtual()) {
            bed = std::make_unique<Interruptible<VirtualBed>>(rewired, a, b);
        } else if (!has_hardware || !bed) {
            // Cables are moved from the switch to one of their own.
            bed.reset();
            for (unsigned port = 0; port < plan.ports.size(); ++port) {
                if (plan.ports[port].is_hardware()) continue;
                rewired.ports[port].device =
                    plan.ports[port == b ? a : port].device + ".calibration";
            }
            ranks.all_gather("", usual_rank_patience);
            bed = std::make_unique<Interruptible<RealBed>>(rewired, ranks);
        }
        try {
            const auto both = calibrate_pair(*bed, rewired.setup, a, b, duration, epoch);
            measurements.insert(measurements.end(), both.begin(), both.end());
        } catch (const Inconclusive&) {
            // In virtual time they are surely joined, so they can do nothing at all.
            if (!plan.is_virtual()) throw;
            measurements.insert(measurements.end(), {{a, b}, {b, a}});
        }
    }
    return measurements;
}

std::vector<Measurement> Workbench::stored_measurements() {
    if (plan.calibration_path.empty()) return {};
    const std::string text = on_first_rank([&] { return read_file(plan.calibration_path, true); });
    return text.empty() ? std::vector<Measurement>{} : calibration_from_json(plan, text);
}

}  // namespace uroce::tester
