// The sender spoils one packet of a message. Its trace must show that one loss and its repair, and
// nothing else.
#include <fmt/core.h>

#include <utility>

#include "common/report/text.hpp"
#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

using Kind = TraceEvent::Kind;

constexpr std::uint32_t packets_after_damage = 48;

struct Reading {
    std::vector<std::uint32_t> naks;
    std::uint64_t retransmitted = 0;
    std::uint64_t timeouts = 0;
    std::uint64_t unprovoked_rewinds = 0;
    std::optional<Time> recovery;
};

// A rewind is a timeout's if the sender has heard nothing for that long.
Reading read_trace(const std::vector<TraceEvent>& trace, std::uint32_t psn, Time ack_timeout) {
    Reading reading;
    std::uint32_t next = 0;
    std::uint32_t first_unsent = 0;
    bool nak_pending = false;
    Time quiet_since = trace.empty() ? Time{} : trace.front().time;
    std::optional<Time> damaged_at;
    for (const TraceEvent& event : trace) {
        if (event.kind == Kind::ack || event.kind == Kind::nak) {
            quiet_since = event.time;
            nak_pending |= event.kind == Kind::nak;
            if (event.kind == Kind::nak) reading.naks.push_back(event.psn);
            if (event.kind == Kind::ack && event.psn >= psn && damaged_at && !reading.recovery) {
                reading.recovery = event.time - *damaged_at;
            }
            continue;
        }
        if (event.kind == Kind::damaged) damaged_at = event.time;
        if (event.psn < next && !std::exchange(nak_pending, false)) {
            ++(event.time - quiet_since >= ack_timeout ? reading.timeouts
                                                       : reading.unprovoked_rewinds);
            quiet_since = event.time;
        }
        if (event.psn < first_unsent) ++reading.retransmitted;
        next = event.psn + 1;
        first_unsent = std::max(first_unsent, next);
    }
    return reading;
}

void draw(Trial& trial, const std::vector<TraceEvent>& trace, const std::string& subject) {
    report::Series sent{.name = "sent"};
    report::Series acknowledged{.name = "acknowledged", .colour = 2, .dashes = 1};
    report::Series naks{.name = "NAK", .colour = 1};
    for (const TraceEvent& event : trace) {
        report::Series& series = event.kind == Kind::ack   ? acknowledged
                                 : event.kind == Kind::nak ? naks
                                                           : sent;
        series.points.push_back(
            {1e6 * seconds_in(event.time - trace.front().time), static_cast<double>(event.psn)});
    }
    trial.outcome.charts.push_back(
        {"The sender's trace, " + subject, {"Time (us)"}, {"PSN"}, {sent, acknowledged, naks}});
}

// Data goes one way and its answers the other, so either port may be at fault.
void fail(Trial& trial, std::string what, std::string planned, std::string measured) {
    trial.fail({{trial.turn.receiver, trial.first_sender()},
                std::move(what),
                std::move(planned),
                std::move(measured)});
}

void compare_counters(Trial& trial, const Flow& flow, const Reading& reading, Damage::Kind kind) {
    const Counters& sender = trial.seen(flow.from).engine;
    const Counters& receiver = trial.seen(flow.to).engine;
    const auto compare = [&](const char* name, std::uint64_t counted, std::uint64_t traced) {
        if (counted == traced || trial.has_failed()) return;
        throw Inconclusive(fmt::format("the tester's counter {} is {}, and its trace shows {}",
                                       name, counted, traced));
    };
    if (receiver.out_of_sequence > reading.naks.size()) {
        fail(trial, "the switch lost a NAK", fmt::format("{} NAKs", receiver.out_of_sequence),
             std::to_string(reading.naks.size()));
    }
    if (receiver.rx_icrc_encapsulated > (kind == Damage::Kind::corrupt ? 1 : 0)) {
        fail(trial, "frames arrived with a wrong ICRC: the switch corrupts them", "none corrupted",
             fmt::format("{} corrupted", receiver.rx_icrc_encapsulated));
    }
    compare("out_of_sequence", receiver.out_of_sequence, reading.naks.size());
    compare("packet_seq_err", sender.packet_seq_err, reading.naks.size());
    compare("retransmitted_packets", sender.retransmitted_packets, reading.retransmitted);
    compare("local_ack_timeout_err", sender.local_ack_timeout_err, reading.timeouts);
    compare("rx_icrc_encapsulated", receiver.rx_icrc_encapsulated,
            kind == Damage::Kind::corrupt ? 1 : 0);
}

// Returns the time from the damage to the ACK that covers it, in microseconds.
double run_case(Trial& trial, const std::string& subject, Damage damage, std::uint32_t packets) {
    if (trial.has_failed()) return 0;
    const Time ack_timeout = trial.setup().timing.patience / 4;
    trial.start_over();
    const Flow flow =
        trial.add_flow(trial.first_sender(), trial.turn.receiver, trial.lossless(), subject);
    trial.connect({flow}, false, ack_timeout);
    trial.start_work(
        flow,
        {.message_bytes = packets * trial.setup().payload_bytes, .messages = 1, .damage = damage});
    trial.run_while_moving(
        [&] { return trial.sender(flow).messages + trial.sender(flow).failed_messages != 0; },
        [&] { return trial.sender(flow).sent; });
    trial.stop_traffic();
    trial.drain({flow});
    trial.report_flows();

    const std::vector<TraceEvent>& trace = trial.seen(flow.from).trace;
    const Reading reading = read_trace(trace, damage.psn, ack_timeout);
    // Nothing follows the last packet to reveal its loss.
    const bool is_last = damage.psn + 1 == packets;
    if (!is_last) draw(trial, trace, subject);
    const std::vector<std::uint32_t> expected_naks(is_last ? 0 : 1, damage.psn);
    if (trial.missing(flow) == 0 && trial.sender(flow).sent + 1 < packets)
        trial.blame_silence(flow);
    if (trial.missing(flow) != 0) {
        fail(trial,
             fmt::format("the switch lost {} frames besides the one that was {}",
                         trial.missing(flow), subject),
             "all arrive", trial.arrivals_text(flow));
    } else if (reading.naks.size() < expected_naks.size()) {
        fail(trial, fmt::format("no NAK came back for PSN {}: the switch lost it", damage.psn),
             "1 NAK", "none");
    } else if (reading.naks != expected_naks) {
        fail(trial,
             fmt::format("the first NAK was for PSN {}, when only PSN {} was {}: the switch "
                         "reorders, repeats or corrupts frames",
                         reading.naks.front(), damage.psn, subject),
             is_last ? "no NAK" : "1 NAK", fmt::format("{} NAKs", reading.naks.size()));
    } else if (trial.sender(flow).messages == 0 || !reading.recovery) {
        fail(trial, "the message never completed: ACKs do not come back", "1 message", "none");
    } else if (reading.unprovoked_rewinds != 0 && !trial.has_failed()) {
        throw Inconclusive("the tester's sender went back with neither a NAK nor a timeout");
    }
    compare_counters(trial, flow, reading, damage.kind);

    const double recovery = 1e6 * seconds_in(reading.recovery.value_or(Time{}));
    if (reading.recovery) trial.add_figure("recovery, " + subject, recovery, "us");
    trial.add_count("retransmitted, " + subject, reading.retransmitted, "frames");
    return recovery;
}

}  // namespace

void run_go_back_n(Trial& trial) {
    const std::uint32_t psn = trial.test.psn;
    const std::uint32_t packets = psn + 1 + packets_after_damage;
    const double recovery = run_case(trial, "dropped", {Damage::Kind::drop, psn}, packets);
    run_case(trial, "corrupted", {Damage::Kind::corrupt, psn}, packets);
    run_case(trial, "dropped last", {Damage::Kind::drop, psn}, psn + 1);
    trial.conclude(
        fmt::format("one NAK named PSN {}, and the counters equal the trace; recovery took {} us",
                    psn, report::figure(recovery)));
}

}  // namespace uroce::tester
