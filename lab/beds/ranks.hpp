// The processes that run one plan together. One collective is all that they need.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "common/base/time.hpp"

namespace uroce::tester {

inline constexpr Time usual_rank_patience = std::chrono::seconds(60);

// By itself, this is a process on its own.
class Ranks {
public:
    virtual ~Ranks() = default;

    virtual unsigned own() const { return 0; }
    virtual unsigned count() const { return 1; }
    // What each rank gave, in their order. Throws if one has not given within `patience`.
    virtual std::vector<std::string> all_gather(const std::string& bytes, Time /*patience*/) {
        return {bytes};
    }
    // All ranks call it, unless one has failed. Then the launcher ends the others.
    virtual void finish() {}

    bool is_first() const { return own() == 0; }
};

// Under an MPI launcher, this loads the module that speaks MPI. Otherwise it needs no MPI at all.
std::unique_ptr<Ranks> join_ranks();

// The module's entry.
extern "C" Ranks* uroce_lab_join_mpi();

}  // namespace uroce::tester
