// Checks every word of point-to-point, all-to-all and all-reduce results, at sizes on both sides
// of MPI's switch from eager sends to rendezvous.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { most_words = 100003 };
static const int word_counts[] = {1, 300, 5000, most_words};

static int rank, ranks;
static uint64_t *sent, *received;
static long long bytes_checked;

// Differs between operations too, so that what an earlier one left in a buffer cannot pass.
static uint64_t word(int operation, int from, int to, int index) {
    const uint64_t pair = ((uint64_t)operation * ranks + from) * ranks + to;
    return (pair * most_words + index + 1) * 0x9e3779b97f4a7c15;
}

static void expect(const char* what, int index, uint64_t found, uint64_t wanted) {
    bytes_checked += sizeof found;
    if (found == wanted) return;
    fprintf(stderr, "rank %d: word %d of %s is wrong\n", rank, index, what);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

static void point_to_point(int operation, int count) {
    for (int distance = 1; distance < ranks; ++distance) {
        const int to = (rank + distance) % ranks, from = (rank + ranks - distance) % ranks;
        for (int i = 0; i < count; ++i) sent[i] = word(operation, rank, to, i);
        MPI_Sendrecv(sent, count, MPI_UINT64_T, to, 0, received, count, MPI_UINT64_T, from, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < count; ++i) {
            expect("point-to-point", i, received[i], word(operation, from, rank, i));
        }
    }
}

static void all_to_all(int operation, int count) {
    for (int i = 0; i < ranks * count; ++i) sent[i] = word(operation, rank, i / count, i % count);
    MPI_Alltoall(sent, count, MPI_UINT64_T, received, count, MPI_UINT64_T, MPI_COMM_WORLD);
    for (int i = 0; i < ranks * count; ++i) {
        expect("all-to-all", i, received[i], word(operation, i / count, rank, i % count));
    }
}

static void all_reduce(int operation, int count) {
    for (int i = 0; i < count; ++i) sent[i] = word(operation, rank, 0, i);
    MPI_Allreduce(sent, received, count, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    for (int i = 0; i < count; ++i) {
        uint64_t sum = 0;
        for (int from = 0; from < ranks; ++from) sum += word(operation, from, 0, i);
        expect("all-reduce", i, received[i], sum);
    }
}

int main(int argc, char** argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    sent = calloc((size_t)ranks * most_words, sizeof *sent);
    received = calloc((size_t)ranks * most_words, sizeof *received);
    if (sent == NULL || received == NULL) MPI_Abort(MPI_COMM_WORLD, 2);

    int operation = 0;
    for (size_t size = 0; size < sizeof word_counts / sizeof *word_counts; ++size) {
        point_to_point(operation++, word_counts[size]);
        all_to_all(operation++, word_counts[size]);
        all_reduce(operation++, word_counts[size]);
    }
    printf("rank %d of %d: %lld bytes are right\n", rank, ranks, bytes_checked);
    MPI_Finalize();
    free(sent);
    free(received);
    return 0;
}
