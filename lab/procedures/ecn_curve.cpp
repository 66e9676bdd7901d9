// Fills a paused queue and lets it go, many times. A frame's place in the queue gives the depth
// that it met, so the marks trace the switch's curve.
#include <fmt/format.h>

#include <cmath>
#include <numeric>

#include "lab/procedures/curve_fit.hpp"
#include "lab/procedures/procedure.hpp"
#include "report/text.hpp"

namespace uroce::tester {
namespace {

constexpr std::uint32_t most_payload_bytes = 1024;
constexpr double least_bytes_beyond_kmax = 10'000;
constexpr std::size_t most_bins = 60;
// With fewer marks than this to be expected on the ramp, almost any ramp would pass.
constexpr double least_ramp_marks = 30;
constexpr std::array names{"Kmin", "Kmax", "Pmax"};

struct Filling {
    std::uint32_t payload_bytes;
    double bytes_per_frame;  // in the switch's buffer
    std::uint64_t frames_per_sender;
};

Filling plan_filling(const Trial& trial, const EcnCurve& planned) {
    const Setup& setup = trial.setup();
    const std::uint32_t payload = std::min(setup.payload_bytes, most_payload_bytes);
    const double cell = setup.expected.cell_bytes;
    const double frame =
        cell * std::ceil(stream_frame_bytes(payload, setup.ipv6, setup.tagged) / cell);
    const double depth =
        planned.kmax_bytes +
        std::max(least_bytes_beyond_kmax, 2 * trial.test.tolerance * planned.kmax_bytes);
    const double frames = std::ceil(depth / frame / static_cast<double>(trial.test.senders.size()));
    return {payload, frame, static_cast<std::uint64_t>(frames)};
}

// Leaves the round's marks at the receiver. False if the test has failed.
bool run_round(Trial& trial, const Filling& filling) {
    const unsigned receiver = trial.test.receiver;
    const std::vector<Flow>& flows = trial.flows();
    const std::uint64_t before = trial.receiver(flows.front()).received;
    const std::uint64_t goal = (before + filling.frames_per_sender) * flows.size();
    trial.begin_storm(receiver, {.priority = trial.lossless().priority}, trial.first_sender());
    for (const Flow& flow : flows) {
        trial.start_stream(flow, {.ecn_capable = true,
                                  .payload_bytes = filling.payload_bytes,
                                  .frames = filling.frames_per_sender});
    }
    const auto sent = [&] { return trial.total(flows, &FlowCounts::sent); };
    const auto is_paused = [&] {
        return std::ranges::any_of(
            flows, [&](const Flow& flow) { return trial.pauses_at(flow.from) != 0; });
    };
    trial.run_while_moving([&] { return sent() == goal || is_paused(); }, sent);
    if (!trial.expect_storm_held(flows.front(), before)) return false;
    for (const Flow& flow : flows) {
        if (trial.flush(flow.from, receiver, trial.setup().lossy)) continue;
        throw Inconclusive("lossy frames did not pass the paused queue, so its depth is unknown");
    }
    if (is_paused()) {
        throw Inconclusive(
            "the switch paused a sender before the queue was deeper than Kmax; give the test more "
            "senders, or raise the PFC threshold for this phase");
    }
    if (sent() != goal) trial.blame_silence(flows.front());
    trial.order(receiver, [](TesterPort& port) { port.record_marks(); });
    trial.end_storm(receiver);
    trial.drain(flows);
    return trial.expect_no_loss(flows);
}

// Some switches mark a frame by the queue ahead of it as it enters, others by the queue behind it
// as it leaves. Returns true for those, having turned the counts round.
bool order_by_depth(std::vector<double>& marks) {
    const auto half = static_cast<std::ptrdiff_t>(marks.size() / 2);
    const bool on_leaving = std::accumulate(marks.begin(), marks.begin() + half, 0.0) >
                            std::accumulate(marks.end() - half, marks.end(), 0.0);
    if (on_leaving) std::ranges::reverse(marks);
    return on_leaving;
}

std::vector<DepthBin> bins_of(const std::vector<double>& marks, double frame_bytes, double rounds) {
    const std::size_t width = (marks.size() + most_bins - 1) / most_bins;
    std::vector<DepthBin> bins;
    for (std::size_t i = 0; i < marks.size(); ++i) {
        if (i % width == 0) bins.push_back({.from_bytes = static_cast<double>(i) * frame_bytes});
        bins.back().to_bytes = static_cast<double>(i + 1) * frame_bytes;
        bins.back().frames += rounds;
        bins.back().marked += marks[i];
    }
    return bins;
}

void draw(Trial& trial, const std::vector<DepthBin>& bins, const CurveValues& planned,
          const CurveValues& fitted) {
    // Beside the certain marks beyond Kmax, a ramp to 1% would be a flat line.
    for (const bool ramp_only : {false, true}) {
        if (ramp_only && std::max(planned[2], fitted[2]) > 0.5) break;
        const double end = ramp_only ? std::min(planned[1], fitted[1]) : bins.back().to_bytes;
        report::Series measured{.name = "measured, with 95% intervals"};
        report::Series plan{.name = "planned", .colour = 1, .dashes = 1, .marked = false};
        for (const DepthBin& bin : bins) {
            if (bin.to_bytes > end) break;
            const Interval share = share_interval(bin);
            measured.points.push_back(
                {(bin.from_bytes + bin.to_bytes) / 2e3, 100 * bin.marked / bin.frames,
                 100 * std::max(share.low, 0.0), 100 * std::min(share.high, 1.0)});
        }
        plan.points = {{0, 0}, {planned[0] / 1e3, 0}, {planned[1] / 1e3, 100 * planned[2]}};
        if (!ramp_only)
            plan.points.insert(plan.points.end(), {{planned[1] / 1e3, 100}, {end / 1e3, 100}});
        trial.result.charts.push_back({ramp_only ? "ECN curve below Kmax" : "ECN curve",
                                       {"Queue depth (KB)"},
                                       {"% of frames marked"},
                                       {measured, plan}});
    }
}

std::string show(std::size_t axis, double value) {
    return axis == 2 ? report::figure(100 * value) + "%" : report::figure(value / 1e3) + " KB";
}

void judge(Trial& trial, const std::vector<DepthBin>& bins, const Filling& filling,
           const CurveValues& planned) {
    const double tolerance = trial.test.tolerance;
    const double leeway = std::max(tolerance * planned[1], 2 * filling.bytes_per_frame);
    const CurveBox allowed{
        {{std::max(planned[0] - leeway, 0.0), planned[0] + leeway},
         {std::max(planned[1] - leeway, 0.0), planned[1] + leeway},
         {planned[2] * (1 - tolerance), std::min(planned[2] * (1 + tolerance), 1.0)}}};
    const CurveFit fit = fit_curve(bins, allowed, trial.test.confidence);
    draw(trial, bins, planned, fit.estimate);

    std::vector<std::string> all;
    std::vector<std::string> wrong;
    std::vector<std::string> suspect;
    for (std::size_t axis = 0; axis < names.size(); ++axis) {
        const double scale = axis == 2 ? 100 : 1e-3;
        const Interval& interval = fit.intervals[axis];
        trial.result.figures.push_back({names[axis], scale * fit.estimate[axis],
                                        axis == 2 ? "%" : "KB", scale * interval.low,
                                        scale * interval.high});
        all.push_back(fmt::format("{} {}", names[axis], show(axis, fit.estimate[axis])));
        const bool beyond = axis == 1 && interval.high >= bins.back().to_bytes;
        const std::string contrast = fmt::format(
            "{} is {}{} and not {}", names[axis], beyond ? "over " : "",
            show(axis, beyond ? interval.low : fit.estimate[axis]), show(axis, planned[axis]));
        if (interval.low > allowed[axis].high || interval.high < allowed[axis].low)
            wrong.push_back(contrast);
        if (!allowed[axis].holds(fit.estimate[axis])) suspect.push_back(contrast);
    }
    trial.add_figure("confidence of the intervals", 100 * trial.test.confidence, "%");
    if (fit.rejects_allowed) {
        trial.fail(fmt::format("the switch marks with other thresholds: {}",
                               fmt::join(wrong.empty() ? suspect : wrong, ", ")));
    }
    trial.conclude(fmt::format("{} agree with the plan at {:g}% confidence", fmt::join(all, ", "),
                               100 * trial.test.confidence));
}

}  // namespace

void run_ecn_curve(Trial& trial) {
    const std::optional<EcnCurve>& expected = trial.setup().expected.ecn;
    if (!expected) throw Inconclusive("the plan expects no ECN curve");
    const EcnCurve planned = *expected;
    const Filling filling = plan_filling(trial, planned);
    const double rounds = trial.test.rounds;
    const double ramp_frames = (planned.kmax_bytes - planned.kmin_bytes) / filling.bytes_per_frame;
    const double ramp_marks = rounds * ramp_frames * planned.pmax / 2;
    if (ramp_frames >= 2 && ramp_marks < least_ramp_marks) {
        throw Inconclusive(fmt::format("a Pmax of {} needs at least {:.0f} rounds",
                                       show(2, planned.pmax),
                                       std::ceil(rounds * least_ramp_marks / ramp_marks)));
    }
    for (const unsigned sender : trial.test.senders) {
        trial.add_flow(sender, trial.test.receiver, trial.lossless());
    }
    std::vector<double> marks(filling.frames_per_sender * trial.flows().size());
    for (unsigned round = 0; round < trial.test.rounds && run_round(trial, filling); ++round) {
        const std::vector<std::uint8_t>& seen = trial.seen(trial.test.receiver).marks;
        for (std::size_t i = 0; i < std::min(marks.size(), seen.size()); ++i) marks[i] += seen[i];
    }
    trial.report_flows();
    if (trial.has_failed()) return;

    const bool on_leaving = order_by_depth(marks);
    const std::vector<DepthBin> bins = bins_of(marks, filling.bytes_per_frame, rounds);
    const CurveValues curve{planned.kmin_bytes, planned.kmax_bytes, planned.pmax};
    if (trial.total(trial.flows(), &FlowCounts::marked) == 0) {
        draw(trial, bins, curve, curve);
        return trial.fail(
            fmt::format("no frame was marked in a queue of {}: ECN is off, or Kmin is higher",
                        show(0, bins.back().to_bytes)));
    }
    judge(trial, bins, filling, curve);
    trial.result.reason +=
        on_leaving ? "; it marks frames as they leave" : "; it marks frames as they enter";
}

}  // namespace uroce::tester
