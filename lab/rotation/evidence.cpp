#include "lab/rotation/evidence.hpp"

#include "lab/rotation/turns.hpp"

namespace uroce::tester {

Role role_in(const Turn& turn, unsigned port) {
    return port == turn.receiver ? Role::egress : Role::ingress;
}

void Evidence::add(std::vector<Outcome> more) {
    std::ranges::move(more, std::back_inserter(outcomes_));
}

bool Evidence::has_role(const Turn& turn, unsigned port, Role role) const {
    return role == Role::egress ? port == turn.receiver
                                : std::ranges::count(tested_senders(*test_, turn), port) != 0;
}

bool Evidence::has_passed(unsigned port, Role role) const {
    return std::ranges::any_of(outcomes_, [&](const Outcome& outcome) {
        return outcome.verdict == Verdict::pass && has_role(outcome.turn, port, role);
    });
}

unsigned Evidence::culprit(const Outcome& outcome) const {
    for (const unsigned port : outcome.fault.suspects) {
        if (!has_passed(port, role_in(outcome.turn, port))) return port;
    }
    return outcome.fault.suspects.front();
}

bool Evidence::blames(const Outcome& outcome, unsigned port, Role role) const {
    return outcome.verdict == Verdict::fail && culprit(outcome) == port &&
           role_in(outcome.turn, port) == role;
}

std::optional<Verdict> Evidence::verdict_on(unsigned port, Role role) const {
    bool has_passed = false;
    bool is_unsure = false;
    for (const Outcome& outcome : outcomes_) {
        if (blames(outcome, port, role)) return Verdict::fail;
        if (!has_role(outcome.turn, port, role)) continue;
        has_passed |=
            outcome.verdict == Verdict::pass && (role == Role::ingress || outcome.gap.empty());
        is_unsure |= outcome.verdict == Verdict::inconclusive;
    }
    if (has_passed) return Verdict::pass;
    return is_unsure ? std::optional(Verdict::inconclusive) : std::nullopt;
}

Ports Evidence::other_suspects(const Outcome& outcome) const {
    Ports others = outcome.fault.suspects;
    const unsigned blamed = culprit(outcome);
    const auto is_cleared = [&](unsigned port) {
        return has_passed(port, role_in(outcome.turn, port));
    };
    std::erase(others, blamed);
    if (!is_cleared(blamed)) std::erase_if(others, is_cleared);
    return others;
}

bool Evidence::is_settled(unsigned port, Role role) const {
    const auto convicts = [&](const Outcome& outcome) {
        return blames(outcome, port, role) && other_suspects(outcome).empty();
    };
    return has_passed(port, role) || std::ranges::any_of(outcomes_, convicts);
}

Ports Evidence::partners_for(unsigned port, const Ports& ports, Role role) const {
    Ports partners = ring_after(ports, port);
    const auto rank = [&](unsigned other) {
        return (has_passed(other, role) ? 0 : 2) +
               (has_passed(other, role == Role::egress ? Role::ingress : Role::egress) ? 0 : 1);
    };
    std::ranges::stable_sort(partners, {}, rank);
    return partners;
}

std::vector<Turn> Evidence::second_chances(const Setup& setup, const Ports& ports,
                                           TrafficClass lossless) const {
    std::vector<Turn> turns;
    const auto consider = [&](const std::optional<Turn>& turn) {
        const auto is_same = [&](const Turn& other) {
            return other.receiver == turn->receiver &&
                   std::ranges::is_permutation(other.senders, turn->senders) &&
                   std::ranges::is_permutation(tested_senders(*test_, other),
                                               tested_senders(*test_, *turn));
        };
        if (!turn || std::ranges::any_of(outcomes_, is_same, &Outcome::turn)) return false;
        if (std::ranges::none_of(turns, is_same)) turns.push_back(*turn);
        return true;
    };
    // If every turn has failed, some good ports may yet find each other.
    const bool is_blind = std::ranges::all_of(outcomes_, [](const Outcome& outcome) {
        return outcome.verdict == Verdict::fail && outcome.fault.suspects.size() > 1;
    });
    const auto is_worth_trying = [&](unsigned partner) {
        return is_blind || has_passed(partner, Role::ingress) || has_passed(partner, Role::egress);
    };
    for (const unsigned port : ports) {
        const Ports senders = partners_for(port, ports, Role::ingress);
        if (!is_settled(port, Role::egress) && !senders.empty() &&
            is_worth_trying(senders.front())) {
            consider(make_turn(setup, *test_, port, senders, lossless));
        }
        if (is_settled(port, Role::ingress)) continue;
        for (const unsigned receiver : partners_for(port, ports, Role::egress)) {
            if (!is_worth_trying(receiver)) break;
            Ports candidates = senders;
            std::erase(candidates, receiver);
            candidates.insert(candidates.begin(), port);
            if (consider(make_turn(setup, *test_, receiver, candidates, lossless))) break;
        }
    }
    return turns;
}

}  // namespace uroce::tester
