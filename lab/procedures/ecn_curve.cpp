// Does the switch mark by the planned curve? The queue is filled again and again, until the marks
// show each of Kmin, Kmax and Pmax to be near its planned value, or one of them not to be.
#include <fmt/format.h>

#include <cmath>

#include "common/report/text.hpp"
#include "lab/procedures/mark_survey.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

enum Axis : std::uint8_t { kmin, kmax, pmax };
constexpr std::array names{"Kmin", "Kmax", "Pmax"};

constexpr double least_bytes_beyond_kmax = 10'000;
constexpr double first_rounds = 24;
// A curve that is wrong is given this many, so that the report can say what it is.
constexpr double least_rounds_if_wrong = 100;
// Kmin shows in a shallow queue. Such a round counts as its share of a full one, or this much.
constexpr double least_round = 1.0 / 8;

struct Target {
    CurveValues planned;
    CurveBox allowed;
    // A curve with no ramp has no Pmax, and any Kmin would fit it with a Pmax of 0.
    bool is_step;
};

// A depth is known only to within a frame or two.
Target target_of(const EcnCurve& curve, double tolerance, double frame_bytes) {
    const auto around = [&](double bytes) {
        const double leeway = std::max(tolerance * bytes, 2 * frame_bytes);
        return Interval{std::max(bytes - leeway, 0.0), bytes + leeway};
    };
    Target target{{curve.kmin_bytes, curve.kmax_bytes, curve.pmax},
                  {{around(curve.kmin_bytes),
                    around(curve.kmax_bytes),
                    {curve.pmax * (1 - tolerance), std::min(curve.pmax * (1 + tolerance), 1.0)}}},
                  curve.kmax_bytes - curve.kmin_bytes < 2 * frame_bytes};
    if (target.is_step) target.allowed[pmax] = {0, 1};
    return target;
}

struct Reading {
    CurveFit fit;
    bool is_wrong;
    std::array<bool, 3> is_near{};
    std::optional<DepthBin> first_marks{};  // which are the Kmin of a step

    bool is_decided(double rounds) const {
        return is_wrong ? rounds >= least_rounds_if_wrong : is_near == std::array{true, true, true};
    }
};

Reading read_marks(const MarkSurvey& survey, const Target& target, double confidence) {
    CurveFit fit(survey.bins({target.planned[kmin], target.planned[kmax]}), target.planned,
                 confidence);
    Reading reading{fit, fit.rules_out(target.allowed)};
    for (const Axis axis : {kmin, kmax, pmax})
        reading.is_near[axis] = fit.confines(axis, target.allowed[axis]);
    if (target.is_step) {
        reading.first_marks =
            *std::ranges::find_if(fit.bins(), [](const DepthBin& bin) { return bin.marked != 0; });
        reading.is_near[kmin] = target.allowed[kmin].holds(reading.first_marks->from_bytes);
        reading.is_wrong |= !reading.is_near[kmin];
    }
    return reading;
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
        trial.outcome.charts.push_back({ramp_only ? "ECN curve below Kmax" : "ECN curve",
                                        {"Queue depth (KB)"},
                                        {"% of frames marked"},
                                        {measured, plan}});
    }
}

std::string show(Axis axis, double value) {
    return axis == pmax ? report::figure(100 * value) + "%" : report::figure(value / 1e3) + " KB";
}

// One value, as far as the marks tell.
struct Finding {
    Axis axis;
    double estimate;
    Interval interval;
    std::string text;
};

Finding find_value(const Reading& reading, const Target& target, Axis axis) {
    if (axis == kmin && reading.first_marks) {
        const DepthBin& bin = *reading.first_marks;
        return {axis, bin.from_bytes, {bin.from_bytes, bin.to_bytes}, show(axis, bin.from_bytes)};
    }
    const CurveFit& fit = reading.fit;
    const double estimate = fit.estimate()[axis];
    const Interval interval =
        fit.interval(axis, reading.is_near[axis] ? target.allowed[axis] : fit.range(axis));
    const bool beyond = axis == kmax && interval.high >= fit.range(axis).high;
    return {axis, estimate, interval,
            beyond ? "over " + show(axis, interval.low) : show(axis, estimate)};
}

// It names the values that are wrong whatever the others are, or else the likeliest.
Fault wrong_curve(const Trial& trial, const Target& target, std::vector<Finding> findings) {
    const auto may_be_right = [&](const Finding& found) {
        const Interval& allowed = target.allowed[found.axis];
        return found.interval.low <= allowed.high && found.interval.high >= allowed.low;
    };
    const bool none_is_sure = std::ranges::all_of(findings, may_be_right);
    std::erase_if(findings, [&](const Finding& found) {
        return none_is_sure ? target.allowed[found.axis].holds(found.estimate)
                            : may_be_right(found);
    });
    std::vector<std::string> wrong, planned, measured;
    for (const auto& [axis, estimate, interval, text] : findings) {
        const std::string due = show(axis, target.planned[axis]);
        wrong.emplace_back(names[axis]);
        planned.push_back(fmt::format("{} {}", names[axis], due));
        measured.push_back(fmt::format("{} {}", names[axis], text));
    }
    return {{trial.turn.receiver},
            fmt::format("the ECN curve has another {} than planned", fmt::join(wrong, " and ")),
            fmt::format("{}", fmt::join(planned, ", ")),
            fmt::format("{}", fmt::join(measured, ", "))};
}

void judge(Trial& trial, const Reading& reading, const Target& target) {
    draw(trial, reading.fit.bins(), target.planned, reading.fit.estimate());
    std::vector<Finding> findings;
    // If the queue never reached Kmax, the marks show only the ramp's slope.
    const bool has_pmax =
        !target.is_step && reading.fit.confines(kmax, {0, 0.99 * reading.fit.range(kmax).high});
    std::vector<std::string> all, untold;
    for (const Axis axis : {kmin, kmax, pmax}) {
        if (axis == pmax && !has_pmax) break;
        const Finding& found = findings.emplace_back(find_value(reading, target, axis));
        const double scale = axis == pmax ? 100 : 1e-3;
        const std::string due = show(axis, target.planned[axis]);
        trial.outcome.figures.push_back({names[axis], scale * found.estimate,
                                         axis == pmax ? "%" : "KB", due, scale * found.interval.low,
                                         scale * found.interval.high});
        all.push_back(fmt::format("{} {}", names[axis], found.text));
        if (reading.is_near[axis]) continue;
        untold.push_back(fmt::format("{} is from {} to {}, against {}", names[axis],
                                     show(axis, found.interval.low),
                                     show(axis, found.interval.high), due));
    }
    trial.add_figure("confidence of the intervals", 100 * trial.test.confidence, "%");
    if (reading.is_wrong) return trial.fail(wrong_curve(trial, target, findings));
    if (!untold.empty()) {
        throw Undecidable(fmt::format(
            "the marks of {} rounds cannot tell: {}; give the test more rounds, or more tolerance",
            trial.test.rounds, fmt::join(untold, "; ")));
    }
    trial.conclude(fmt::format("{} are each within {} of the plan, at {:g}% confidence",
                               fmt::join(all, ", "), percent_text(trial.test.tolerance),
                               100 * trial.test.confidence));
}

}  // namespace

void run_ecn_curve(Trial& trial) {
    const EcnCurve planned = *trial.expected(trial.turn.receiver).ecn;
    MarkSurvey survey(trial);
    const Target target = target_of(planned, trial.test.tolerance, survey.frame_bytes());
    const double full =
        planned.kmax_bytes +
        std::max(least_bytes_beyond_kmax, 2 * trial.test.tolerance * planned.kmax_bytes);
    const double leeway = target.allowed[kmin].high - planned.kmin_bytes;
    const double shallow = std::clamp(planned.kmin_bytes + 8 * leeway, least_round * full, full);

    std::optional<Reading> reading;
    const double most = trial.test.rounds;
    for (double spent = 0; spent < most && !(reading && reading->is_decided(spent));) {
        const bool only_kmin = reading && reading->is_near[kmax] && reading->is_near[pmax];
        const double depth = only_kmin ? shallow : full;
        const double batch = std::min(std::max(first_rounds, spent / 2), most - spent);
        spent += batch;
        if (!survey.fill(depth, static_cast<unsigned>(std::ceil(batch * full / depth)))) break;
        if (trial.total(trial.flows(), &FlowCounts::marked) == 0) {
            draw(trial, survey.bins({}), target.planned, target.planned);
            trial.fail({{trial.turn.receiver},
                        fmt::format("no frame was marked in a queue of {}: ECN is off, or Kmin is "
                                    "higher",
                                    show(kmin, full)),
                        "marks from " + show(kmin, planned.kmin_bytes),
                        "none up to " + show(kmin, full)});
            break;
        }
        reading = read_marks(survey, target, trial.test.confidence);
    }
    trial.report_flows();
    if (trial.has_failed()) return;
    judge(trial, *reading, target);
    trial.conclude(trial.outcome.reason + "; it marks frames as they " +
                   (survey.marks_on_leaving() ? "leave" : "enter"));
}

}  // namespace uroce::tester
