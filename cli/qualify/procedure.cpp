#include "cli/qualify/procedure.hpp"

#include <algorithm>
#include <iostream>

#include "cli/bench/measuring.hpp"
#include "cli/bench/presentation.hpp"
#include "cli/bench/remote.hpp"
#include "cli/failure.hpp"
#include "cli/qualify/peer.hpp"
#include "cli/qualify/survey.hpp"
#include "common/base/text.hpp"

namespace uroce::cli::qualify {
namespace {

using std::chrono::seconds;

// Of the cases of one test.
Outcome outcome_of(const bench::Run& run, const std::string& test) {
    Outcome outcome;
    for (const bench::Result& result : run.results) {
        if (result.measured.test != test) continue;
        if (!result.error.empty()) {
            return {verdict::failed, describe(result.measured) + " failed", result.error};
        }
        if (run.complete) outcome.verdict = verdict::passed;
    }
    return outcome;
}

class Procedure {
public:
    Procedure(const Options& options, const std::shared_ptr<bench::LocalHost>& host)
        : host_(host),
          peer_(options, *host),
          testbed_(host, peer_.conversation(), trade_introductions(), timeout()) {}

    Findings perform();

private:
    seconds timeout() const { return seconds(peer_.plan().timeout_seconds); }
    bool is_chosen(const std::string& step) const {
        return std::ranges::count(peer_.plan().steps, step) != 0;
    }
    Facts trade_introductions();
    void survey();
    void check(const Check& check, Role requester, Outcome& outcome);
    Outcome lead(const Check& check);
    void measure(Role requester);

    std::shared_ptr<bench::LocalHost> host_;
    Peer peer_;
    bench::Testbed testbed_;
    Findings findings_;
};

Facts Procedure::trade_introductions() {
    Facts theirs;
    for (const Role role : roles) {
        const Facts introduction = peer_.take_turn(role, [&] { return introduction_of(*host_); });
        if (role != peer_.own_role()) theirs = introduction;
    }
    return theirs;
}

void Procedure::survey() {
    for (const Role role : roles) {
        End& end = findings_.ends[role];
        end.facts = role == peer_.own_role() ? testbed_.client_facts() : testbed_.server_facts();
        std::cerr << (role == client ? "The client" : "The listener") << " uses the GID "
                  << printable(Facts(end.facts)["gid"]) << '\n';
        end.doctor = peer_.take_turn(role, [] {
            return Facts{{"text", doctors_findings()}};
        })["text"];
        end.counters_before = peer_.take_turn(role, [&] { return counters_of(*host_); });
    }
}

Outcome Procedure::lead(const Check& check) try {
    const std::string gid = Facts(testbed_.server_facts())["gid"];
    const std::string obstacle = obstacle_to(check, host_->facts, testbed_.server_facts());
    if (!obstacle.empty()) return {verdict::skipped, obstacle};
    const unsigned mtu = testbed_.path_mtu();
    const unsigned port = peer_.start_responder(check, mtu);
    const auto request = [&] {
        return Side::requester(check, *host_, mtu, port, peer_.conversation().peer_address(), gid)
            .finish(timeout());
    };
    Ending requester = request();
    if (came_too_early(requester)) {
        sleep_until(Clock::now() + seconds(1));
        requester = request();
    }
    // A responder whose requester has failed may wait for ever.
    return judge(check, requester,
                 peer_.finish_responder(requester.failed() ? 1 : peer_.plan().timeout_seconds));
} catch (const Failure& failure) {
    return {verdict::failed, failure.what()};
}

void Procedure::check(const Check& check, Role requester, Outcome& outcome) {
    std::cerr << check.name << ", " << direction_from(requester) << ": ";
    Facts said = peer_.take_turn(requester, [&] {
        const Outcome found = lead(check);
        return Facts{{"verdict", found.verdict},
                     {"reason", found.reason},
                     {"requester", found.requester_output},
                     {"responder", found.responder_output}};
    });
    outcome = {said["verdict"], said["reason"], said["requester"], said["responder"]};
    std::cerr << printable(outcome.verdict) << '\n';
}

void Procedure::measure(Role requester) {
    bench::Options options{.sizes = {4096, 65536},
                           .latency_sizes = {2},
                           .qps = {1},
                           .repeats = peer_.plan().repeats,
                           .settings = {.iterations = 1000},
                           .label = direction_from(requester)};
    for (const Step& step : findings_.steps) {
        if (bench::find_test(step.name) != nullptr && is_chosen(step.name)) {
            options.tests.push_back(step.name);
        }
    }
    if (options.tests.empty()) return;
    std::cerr << "Measuring from " << options.label << '\n';
    Facts said = peer_.take_turn(requester, [&] {
        const bench::Run run = bench::measure(testbed_, options, bench::plan(options));
        return Facts{{"run", to_json(run, {})}};
    });
    const bench::Run& run =
        findings_.benchmarks.emplace_back(bench::from_json(said["run"], "the benchmark's results"));
    for (Step& step : findings_.steps) {
        if (std::ranges::count(options.tests, step.name) == 0) continue;
        step.outcomes[requester] = outcome_of(run, step.name);
    }
    if (!run.complete) throw Failure("the benchmark did not reach its end");
}

Findings Procedure::perform() {
    findings_.started = bench::timestamp();
    for (const std::string& name : step_names()) {
        const Outcome initial =
            is_chosen(name) ? Outcome{} : Outcome{verdict::skipped, "not in --only"};
        findings_.steps.push_back({name, {initial, initial}});
    }
    try {
        survey();
        for (std::size_t i = 0; i < checks.size(); ++i) {
            Step& step = findings_.steps[i];
            if (!is_chosen(step.name)) continue;
            for (const Role role : roles) check(checks[i], role, step.outcomes[role]);
        }
        for (const Role role : roles) measure(role);
        for (const Role role : roles) {
            findings_.ends[role].counters_after =
                peer_.take_turn(role, [&] { return counters_of(*host_); });
        }
        return findings_;
    } catch (const Interrupted&) {
        findings_.cut_short_by = "it was interrupted";
    } catch (const bench::Disconnected& end) {
        findings_.cut_short_by = end.cause;
    } catch (const Failure& failure) {
        findings_.cut_short_by = failure.what();
    }
    std::cerr << '\n';
    findings_.ends[peer_.own_role()].counters_after = counters_of(*host_);
    return findings_;
}

}  // namespace

Findings perform(const Options& options) {
    require_programs();
    const auto host =
        std::make_shared<bench::LocalHost>(options.meeting.device, options.meeting.gid_index);
    if (host->attachment().is_iwarp) {
        throw Failure("device " + options.meeting.device +
                      " is an iWARP device, and `uroce qualify` is only for RoCE; `uroce bench` "
                      "measures iWARP between two machines");
    }
    if (host->facts["link layer"] != "Ethernet") {
        throw Failure("device " + options.meeting.device +
                      " is not in Ethernet mode, as RoCE needs");
    }
    add_device_facts(*host);
    return Procedure(options, host).perform();
}

}  // namespace uroce::cli::qualify
