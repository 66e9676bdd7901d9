#include "lab/rotation/summary.hpp"

#include <fmt/format.h>

#include "lab/procedures/procedure.hpp"

namespace uroce::tester {
namespace {

std::vector<std::string> names_of(const Setup& setup, const Ports& ports) {
    std::vector<std::string> names;
    names.reserve(ports.size());
    for (const unsigned port : ports) names.push_back(setup.name(port));
    return names;
}

// A pass needs one in every class.
std::optional<Verdict> verdict_on(const std::vector<Evidence>& all, unsigned port, Role role) {
    Verdict worst = Verdict::pass;
    bool has_gap = false;
    for (const Evidence& evidence : all) {
        const std::optional<Verdict> verdict = evidence.verdict_on(port, role);
        has_gap |= !verdict;
        worst = std::max(worst, verdict.value_or(Verdict::pass));
    }
    return has_gap && worst == Verdict::pass ? std::nullopt : std::optional(worst);
}

// An inconclusive turn does not count once other turns have shown all that it was to show.
bool counts(const Evidence& evidence, const Outcome& outcome) {
    if (outcome.verdict != Verdict::inconclusive) return true;
    const auto is_unsure = [&](unsigned port) {
        return evidence.verdict_on(port, role_in(outcome.turn, port)) == Verdict::inconclusive;
    };
    return std::ranges::any_of(outcome.turn.ports(), is_unsure);
}

std::string class_text(const Test& test, const Turn& turn) {
    return test.lossless.size() == 1 ? "" : fmt::format("on priority {}, ", turn.lossless.priority);
}

// Each port has one fault for each class, though several turns may have met it.
void add_faults(Result& result, const Setup& setup, const Test& test, const Evidence& evidence) {
    std::map<unsigned, PortFault> faults;
    for (const bool is_sure : {true, false}) {
        for (const Outcome& outcome : evidence.outcomes()) {
            if (outcome.verdict != Verdict::fail ||
                evidence.other_suspects(outcome).empty() != is_sure)
                continue;
            const unsigned port = evidence.culprit(outcome);
            const Fault& fault = outcome.fault;
            const char* doubt =
                is_sure ? "" : " (unless the fault is at a port that it was tested with)";
            faults.try_emplace(port, PortFault{setup.name(port),
                                               class_text(test, outcome.turn) + fault.what + doubt,
                                               fault.planned, fault.measured});
        }
    }
    for (const auto& [port, fault] : faults) result.faults.push_back(fault);
}

std::string failure_text(const std::vector<PortFault>& faults) {
    const PortFault& first = faults.front();
    std::vector<std::string> others;
    for (const PortFault& fault : faults) {
        if (fault.port != first.port && std::ranges::count(others, fault.port) == 0)
            others.push_back(fault.port);
    }
    return fmt::format("port {}: {} (planned: {}; measured: {}){}", first.port, first.what,
                       first.planned, first.measured,
                       others.empty() ? "" : "; " + ports_text(others) + " failed too");
}

std::string turn_text(const Setup& setup, const Test& test, const Turn& turn) {
    constexpr std::size_t most_named = 2;
    return fmt::format("{}from {} to {}", class_text(test, turn),
                       turn.senders.size() > most_named
                           ? fmt::format("{} ports", turn.senders.size())
                           : fmt::to_string(fmt::join(names_of(setup, turn.senders), " and ")),
                       setup.name(turn.receiver));
}

std::string absence_text(const Setup& setup, const std::map<unsigned, std::string>& absent) {
    const auto& [first, why] = *absent.begin();
    return fmt::format(
        "port {} was left out, since {}{}", setup.name(first), why,
        absent.size() == 1 ? "" : fmt::format("; so were {} more", absent.size() - 1));
}

void give_reason(Result& result, const Setup& setup, const Test& test, const Outcome* shown,
                 const std::map<unsigned, std::string>& absent) {
    if (result.verdict == Verdict::fail) {
        result.reason = failure_text(result.faults);
    } else if (result.verdict == Verdict::pass && !absent.empty()) {
        result.verdict = Verdict::inconclusive;
        result.reason = (shown != nullptr ? "the other ports passed, but " : "not run: ") +
                        absence_text(setup, absent);
    } else if (shown == nullptr) {
        result.verdict = Verdict::inconclusive;
        result.reason = "not run: the ports cannot congest each other";
    } else if (result.turns.size() == 1) {
        result.reason = shown->reason;
    } else {
        result.reason = turn_text(setup, test, shown->turn) + ": " + shown->reason;
        if (result.verdict == Verdict::pass)
            result.reason = fmt::format("{} turns; {}", result.turns.size(), result.reason);
    }
}

}  // namespace

std::string ports_text(const std::vector<std::string>& names) {
    constexpr std::size_t most = 8;
    if (names.size() == 1) return "port " + names.front();
    const std::size_t listed = std::min(names.size(), most) - 1;
    return fmt::format(
        "ports {} and {}", fmt::join(std::span(names).first(listed), ", "),
        names.size() <= most ? names.back() : fmt::format("{} more", names.size() - listed));
}

Result summarise(const Setup& setup, const Test& test, const std::vector<Evidence>& all,
                 const std::map<unsigned, std::string>& absent) {
    Result result{test.name, std::string(test.procedure->name)};
    const Outcome* shown = nullptr;
    for (const Evidence& evidence : all) {
        add_faults(result, setup, test, evidence);
        for (const Outcome& outcome : evidence.outcomes()) {
            const Turn& turn = outcome.turn;
            result.turns.push_back({names_of(setup, turn.senders), setup.name(turn.receiver),
                                    turn.lossless, outcome.verdict, outcome.reason,
                                    outcome.figures});
            result.attempts = std::max(result.attempts, outcome.attempts);
            if (outcome.verdict == Verdict::pass && !outcome.gap.empty())
                result.gaps.push_back("port " + setup.name(turn.receiver) + ": " + outcome.gap);
            if (!outcome.untold.empty() && std::ranges::count(result.gaps, outcome.untold) == 0)
                result.gaps.push_back(outcome.untold);
            if (!counts(evidence, outcome)) {
                if (&outcome == &evidence.outcomes().back() &&
                    turn.ports().size() == test.ports.size())
                    result.gaps.push_back(turn_text(setup, test, turn) + ": " + outcome.reason);
                continue;
            }
            const bool is_first_fault =
                outcome.verdict == Verdict::fail &&
                setup.name(evidence.culprit(outcome)) == result.faults.front().port;
            if (outcome.verdict == Verdict::fail && !is_first_fault) continue;
            if (shown == nullptr || outcome.verdict > shown->verdict) shown = &outcome;
        }
    }
    for (unsigned port = 0; port < setup.ports.size(); ++port) {
        result.ports.push_back({setup.name(port), verdict_on(all, port, Role::ingress),
                                verdict_on(all, port, Role::egress)});
    }
    if (shown != nullptr) {
        result.verdict = shown->verdict;
        result.figures = shown->figures;
        result.flows = shown->flows;
        result.charts = shown->charts;
    }
    if (!absent.empty()) result.gaps.push_back(absence_text(setup, absent));
    give_reason(result, setup, test, shown, absent);
    return result;
}

}  // namespace uroce::tester
