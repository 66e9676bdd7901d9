#include "lab/procedures/mark_survey.hpp"

#include <cmath>
#include <numeric>

namespace uroce::tester {
namespace {

constexpr std::uint32_t most_payload_bytes = 1024;
// A bin is no wider than this share of the deepest queue, or of its distance from a corner.
constexpr double widest_bin = 1.0 / 30, widest_near_corner = 1.0 / 2;

double bytes_in_buffer(const Trial& trial, std::uint32_t payload_bytes) {
    const double cell = trial.expected(trial.turn.receiver).cell_bytes;
    const Setup& setup = trial.setup();
    return cell * std::ceil(stream_frame_bytes(payload_bytes, setup.ipv6, setup.tagged) / cell);
}

}  // namespace

MarkSurvey::MarkSurvey(Trial& trial)
    : trial_(trial),
      payload_bytes_(std::min(trial.setup().payload_bytes, most_payload_bytes)),
      frame_bytes_(bytes_in_buffer(trial, payload_bytes_)) {
    trial.add_flow_from_each_sender(trial.lossless());
}

// Leaves the round's marks at the receiver.
bool MarkSurvey::run_round(std::uint64_t frames_per_sender) {
    Trial& trial = trial_;
    const unsigned receiver = trial.turn.receiver;
    const std::vector<Flow>& flows = trial.flows();
    const std::uint64_t before = trial.receiver(flows.front()).received;
    const std::uint64_t goal = (before + frames_per_sender) * flows.size();
    trial.begin_storm(receiver, {.priority = trial.lossless().priority}, trial.first_sender());
    for (const Flow& flow : flows) {
        trial.start_stream(
            flow,
            {.ecn_capable = true, .payload_bytes = payload_bytes_, .frames = frames_per_sender});
    }
    const auto sent = [&] { return trial.total(flows, &FlowCounts::sent); };
    const auto is_paused = [&] {
        return std::ranges::any_of(
            flows, [&](const Flow& flow) { return trial.pauses_at(flow.from) != 0; });
    };
    trial.run_while_moving([&] { return sent() == goal || is_paused(); }, sent);
    for (const Flow& flow : flows) {
        if (trial.flush(flow.from, receiver, trial.setup().lossy)) continue;
        throw Inconclusive("lossy frames did not pass the paused queue, so its depth is unknown");
    }
    for (const Flow& flow : flows) {
        if (!trial.expect_storm_held(flow, before)) return false;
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

bool MarkSurvey::fill(double depth_bytes, unsigned rounds) {
    const std::size_t senders = trial_.flows().size();
    const auto frames_per_sender = static_cast<std::uint64_t>(
        std::ceil(depth_bytes / frame_bytes_ / static_cast<double>(senders)));
    std::vector<double> marks(frames_per_sender * senders);
    for (unsigned round = 0; round < rounds; ++round) {
        if (!run_round(frames_per_sender)) return false;
        const std::vector<std::uint8_t>& seen = trial_.seen(trial_.turn.receiver).marks;
        for (std::size_t i = 0; i < std::min(marks.size(), seen.size()); ++i) marks[i] += seen[i];
    }
    if (depths_.empty()) {
        const auto half = static_cast<std::ptrdiff_t>(marks.size() / 2);
        on_leaving_ = std::accumulate(marks.begin(), marks.begin() + half, 0.0) >
                      std::accumulate(marks.end() - half, marks.end(), 0.0);
    }
    if (on_leaving_) std::ranges::reverse(marks);
    for (std::size_t i = 0; i < marks.size(); ++i) {
        const double met = static_cast<double>(i) * frame_bytes_;
        if (i == depths_.size())
            depths_.push_back({std::max(met - frame_bytes_ / 2, 0.0), met + frame_bytes_ / 2});
        depths_[i].frames += rounds;
        depths_[i].marked += marks[i];
    }
    return true;
}

std::vector<DepthBin> MarkSurvey::bins(const std::vector<double>& corners) const {
    const auto has_room = [&](const DepthBin& bin, const DepthBin& next) {
        double widest = widest_bin * depths_.back().to_bytes;
        for (const double corner : corners)
            widest = std::min(widest, widest_near_corner * std::abs(bin.from_bytes - corner));
        // A mean over depths holds only if each was met equally often.
        const double rounds = bin.frames * frame_bytes_ / (bin.to_bytes - bin.from_bytes);
        return next.to_bytes - bin.from_bytes <= widest && std::abs(rounds - next.frames) < 0.5;
    };
    std::vector<DepthBin> bins;
    for (const DepthBin& next : depths_) {
        if (bins.empty() || !has_room(bins.back(), next)) bins.push_back({next.from_bytes});
        bins.back().to_bytes = next.to_bytes;
        bins.back().frames += next.frames;
        bins.back().marked += next.marked;
    }
    return bins;
}

}  // namespace uroce::tester
