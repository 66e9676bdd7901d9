// Times messages between two MPI ranks, in buffers from malloc, and prints one number.
//
//     uroce-mpi-exchange latency|ping-pong|stream BYTES SECONDS
//
// `latency` is half a round trip in microseconds, and the others are in Gb/s. A stream keeps 16
// messages in flight.
#include <mpi.h>

#include <array>
#include <cstdio>
#include <string>
#include <vector>

namespace {

constexpr int messages_per_round = 16;

struct Rank {
    void ping_pong() {
        for (int turn = 0; turn != messages_per_round; ++turn) {
            if (turn % 2 == number) {
                MPI_Send(sent.data(), bytes, MPI_BYTE, 1 - number, 0, MPI_COMM_WORLD);
            } else {
                MPI_Recv(received.data(), bytes, MPI_BYTE, 1 - number, 0, MPI_COMM_WORLD,
                         MPI_STATUS_IGNORE);
            }
        }
    }

    void stream() {
        std::array<MPI_Request, messages_per_round> requests{};
        for (MPI_Request& request : requests) {
            if (number == 0) {
                MPI_Isend(sent.data(), bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD, &request);
            } else {
                MPI_Irecv(received.data(), bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD, &request);
            }
        }
        MPI_Waitall(messages_per_round, requests.data(), MPI_STATUSES_IGNORE);
    }

    // The mean of both ranks' times, so that they agree on what to do next.
    double seconds_for(int rounds) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        for (int round = 0; round != rounds; ++round) streams ? stream() : ping_pong();
        MPI_Barrier(MPI_COMM_WORLD);
        double seconds = (MPI_Wtime() - start) / 2;
        MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        return seconds;
    }

    int number;
    bool streams;
    int bytes;
    std::vector<char> sent = std::vector<char>(bytes, static_cast<char>(number + 1));
    std::vector<char> received = std::vector<char>(bytes);
};

}  // namespace

int main(int count, char** words) {
    if (count != 4) {
        std::fputs("usage: uroce-mpi-exchange latency|ping-pong|stream BYTES SECONDS\n", stderr);
        return 2;
    }
    const std::string pattern = words[1];
    MPI_Init(&count, &words);
    int number = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &number);
    Rank rank{number, pattern == "stream", std::stoi(words[2])};

    // The shorter runs are the warm-up.
    int rounds = 1;
    double seconds = rank.seconds_for(rounds);
    while (seconds < 0.7 * std::stod(words[3])) seconds = rank.seconds_for(rounds *= 2);

    if (number == 1 && rank.received != std::vector<char>(rank.bytes, 1)) {
        std::fputs("the bytes that came are wrong\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    const double each = seconds / rounds / messages_per_round;
    if (number == 0)
        std::printf("%f\n", pattern == "latency" ? each * 1e6 : rank.bytes * 8.0 / each / 1e9);
    MPI_Finalize();
}
