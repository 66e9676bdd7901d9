// The only file that knows MPI. It is a module of its own, loaded only under a launcher.
#include <mpi.h>

#include <algorithm>
#include <stdexcept>
#include <thread>

#include "lab/beds/ranks.hpp"

namespace uroce::tester {
namespace {

using namespace std::chrono_literals;

// A blocking call would spin on a core that a port may need, and would wait for ever.
void await(MPI_Request request, Time patience) {
    const auto began = std::chrono::steady_clock::now();
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) {
        const Time waited = std::chrono::steady_clock::now() - began;
        if (waited > patience) throw std::runtime_error("another rank has stopped answering");
        std::this_thread::sleep_for(std::clamp<Time>(waited / 8, 20us, 2ms));
    }
}

class MpiRanks final : public Ranks {
public:
    MpiRanks() {
        int provided = 0;
        MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
        MPI_Comm_rank(MPI_COMM_WORLD, &own_);
        MPI_Comm_size(MPI_COMM_WORLD, &count_);
    }

    unsigned own() const override { return own_; }
    unsigned count() const override { return count_; }
    void finish() override { MPI_Finalize(); }

    std::vector<std::string> all_gather(const std::string& bytes, Time patience) override {
        MPI_Request request{};
        const int size = static_cast<int>(bytes.size());
        std::vector<int> sizes(count_);
        MPI_Iallgather(&size, 1, MPI_INT, sizes.data(), 1, MPI_INT, MPI_COMM_WORLD, &request);
        await(request, patience);

        std::vector<int> offsets{0};
        for (const int each : sizes) offsets.push_back(offsets.back() + each);
        std::string all(offsets.back(), '\0');
        MPI_Iallgatherv(bytes.data(), size, MPI_BYTE, all.data(), sizes.data(), offsets.data(),
                        MPI_BYTE, MPI_COMM_WORLD, &request);
        await(request, patience);

        std::vector<std::string> pieces(count_);
        for (int rank = 0; rank < count_; ++rank)
            pieces[rank] = all.substr(offsets[rank], sizes[rank]);
        return pieces;
    }

private:
    int own_ = 0;
    int count_ = 1;
};

}  // namespace

Ranks* uroce_lab_join_mpi() {
    return new MpiRanks;
}

}  // namespace uroce::tester
