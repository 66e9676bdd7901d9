// Exchanges large buffers that are unmapped after each use, so that the next ones have the same
// addresses. A registration cache that missed an unmapping would use a key that has been revoked.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { rounds = 40, message_bytes = 1 << 20, block_bytes = 64 << 20 };

int main(int argc, char** argv) {
    int rank = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const int peer = 1 - rank;
    for (int round = 0; round < rounds; ++round) {
        char* sent = mmap(NULL, message_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
                          -1, 0);
        char* received = malloc(block_bytes);  // too large for the heap, so free() unmaps it
        if (sent == MAP_FAILED || received == NULL) MPI_Abort(MPI_COMM_WORLD, 2);
        memset(sent, 2 * round + rank + 1, message_bytes);
        MPI_Sendrecv(sent, message_bytes, MPI_CHAR, peer, 0, received, message_bytes, MPI_CHAR, peer,
                     0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < message_bytes; ++i) {
            if (received[i] != 2 * round + peer + 1) MPI_Abort(MPI_COMM_WORLD, 1);
        }
        munmap(sent, message_bytes);
        free(received);
    }
    printf("rank %d: %d rounds are right\n", rank, rounds);
    MPI_Finalize();
    return 0;
}
