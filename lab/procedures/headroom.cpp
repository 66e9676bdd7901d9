// How late may a sender answer a pause before the switch drops? The receiver's storm keeps the
// queue from draining, so lateness is a number of bytes, and no clock is involved.
#include <fmt/core.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint32_t quantum_bytes = 64;

// Whether no frame is lost when the sender is `quanta` late, which also makes a point of `losses`.
// It returns false too once the test has failed for another reason.
bool survives_lateness(Trial& trial, std::uint32_t quanta, report::Series& losses) {
    if (trial.has_failed()) return false;
    trial.start_over();
    const Flow flow = trial.add_flow(trial.first_sender(), trial.turn.receiver, trial.lossless());
    trial.begin_storm(flow.to, {.priority = trial.lossless().priority}, flow.from);
    trial.order(flow.from, [quanta](TesterPort& port) { port.answer_pauses_late(quanta); });
    // Buffer that another group gave back meanwhile would pass for headroom.
    trial.wait_for_other_groups();
    trial.start_stream(flow);
    const bool paused = trial.fill_until_paused(flow);
    trial.stop_traffic();
    if (!trial.expect_storm_held(flow)) return false;
    if (!paused && trial.pauses_at(flow.from) == 0) {
        trial.fail(trial.never_paused(flow.from));
        return false;
    }
    trial.flush(flow.from, flow.to, trial.setup().lossy);
    trial.wait_for_other_groups();
    trial.end_storm(flow.to);
    trial.drain({flow});
    if (!trial.expect_queue_kept(flow)) return false;
    // The sender stopped before it had used up its lateness, so no loss proves nothing.
    if (!paused && trial.missing(flow) == 0) {
        if (quanta > trial.expected(flow.from).headroom_quanta) return false;
        throw Undecidable(
            fmt::format("the switch took more than expect.buffer before the sender was {} "
                        "quanta late; raise expect.buffer",
                        quanta));
    }
    losses.points.push_back(
        {static_cast<double>(quanta), static_cast<double>(trial.missing(flow))});
    return trial.missing(flow) == 0;
}

}  // namespace

void run_headroom(Trial& trial) {
    const Setup& setup = trial.setup();
    const unsigned sender = trial.first_sender();
    const std::uint32_t expected = trial.expected(sender).headroom_quanta;
    const std::uint64_t buffer = trial.expected(sender).buffer_bytes;
    const std::uint32_t frame = trial.wire_bytes(setup.payload_bytes) / quantum_bytes;
    const auto most = static_cast<std::uint32_t>(buffer / 2 / quantum_bytes);

    report::Series losses{.name = "frames lost"};
    const auto is_safe = [&](std::uint32_t quanta) {
        return survives_lateness(trial, quanta, losses);
    };
    std::optional<std::uint32_t> safe;
    std::uint32_t unsafe = expected;
    for (; is_safe(unsafe); unsafe = 2 * unsafe + frame) {
        safe = unsafe;
        if (unsafe >= most) break;
    }
    if (!safe && expected != 0 && is_safe(0)) safe = 0;
    while (safe && unsafe - *safe > std::max(frame / 2, *safe / 100) && !trial.has_failed()) {
        const std::uint32_t middle = (*safe + unsafe) / 2;
        (is_safe(middle) ? *safe : unsafe) = middle;
    }
    if (trial.has_failed()) return;
    if (!safe) unsafe = 0;

    const std::optional<Ability>& ability = setup.ports[sender].ability;
    const std::uint32_t reaction = ability ? ability->reaction_quanta : 0;
    const std::string planned = fmt::format("at least {} quanta", expected);
    if (safe) {
        trial.add_figure("largest safe lateness", *safe, "quanta", planned);
        trial.add_count("largest safe lateness in bytes", std::uint64_t{*safe} * quantum_bytes,
                        "bytes");
    }
    trial.add_count("expected", expected, "quanta");
    if (ability) trial.add_count("the tester's own lateness, on top", reaction, "quanta");
    trial.outcome.charts.push_back({"Loss against the sender's lateness",
                                    {"Lateness (pause quanta)"},
                                    {"Frames lost"},
                                    {losses}});

    const std::string found = fmt::format(
        "frames were lost when the sender answered {} quanta late, and the plan expects "
        "headroom for {}",
        unsafe, expected);
    if (safe && *safe >= expected) {
        trial.conclude(
            fmt::format("no loss up to {} quanta late; {} are expected", *safe, expected));
    } else if (unsafe + reaction > expected) {
        throw Undecidable(fmt::format("{}; but the tester's port {} adds up to {} of its own",
                                      found, trial.name(sender), reaction));
    } else {
        trial.fail({{sender},
                    found + ": the switch has too little headroom",
                    planned,
                    safe ? fmt::format("{} quanta", *safe) : "none"});
    }
}

}  // namespace uroce::tester
