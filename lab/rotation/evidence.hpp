// What the turns of a test, in one lossless class, show of each port. A turn that fails has used
// several ports, and the turns that pass tell which of them is at fault.
#pragma once

#include "lab/procedures/outcome.hpp"

namespace uroce::tester {

// Of the switch's port: frames from a sender enter by it, and those to a receiver leave by it.
enum class Role : std::uint8_t { ingress, egress };

Role role_in(const Turn& turn, unsigned port);

class Evidence {
public:
    explicit Evidence(const Test& test) : test_(&test) {}

    void add(std::vector<Outcome> more);
    const std::vector<Outcome>& outcomes() const { return outcomes_; }

    // Of an outcome that is a failure.
    unsigned culprit(const Outcome& outcome) const;
    // Those of its other suspects that are as likely.
    Ports other_suspects(const Outcome& outcome) const;
    // Nothing, if no turn has shown anything of it.
    std::optional<Verdict> verdict_on(unsigned port, Role role) const;

    // Turns for those of `ports` that have not passed in a role, and may with other partners.
    std::vector<Turn> second_chances(const Setup& setup, const Ports& ports,
                                     TrafficClass lossless) const;

private:
    bool has_role(const Turn& turn, unsigned port, Role role) const;
    bool has_passed(unsigned port, Role role) const;
    bool blames(const Outcome& outcome, unsigned port, Role role) const;
    // Whether other partners could not change what is known.
    bool is_settled(unsigned port, Role role) const;
    // The others of `ports`, from those that have done best in the role.
    Ports partners_for(unsigned port, const Ports& ports, Role role) const;

    const Test* test_;
    std::vector<Outcome> outcomes_;
};

}  // namespace uroce::tester
