// Both ends of one connection that librdmacm made, with memory to check it by.
#pragma once

#include <rdma/rdma_cma.h>

#include <optional>

#include "tests/verbs_provider/support/endpoint.hpp"

namespace uroce::test {

class Conversation {
public:
    explicit Conversation(const char* client_address = "127.0.0.1",
                          const char* server_address = "127.0.0.1");
    Conversation(const Conversation&) = delete;
    ~Conversation();

    // New memory at both ends. Its size, and whether it is mapped or copied, follow from the seed.
    void register_anew(unsigned seed);
    // A WRITE, a READ and a SEND, of which every byte is checked. Returns how many that was.
    std::size_t verify(unsigned seed);
    // Many WRITEs and READs at once.
    void stream();

    struct End {
        rdma_cm_id* id = nullptr;
        std::optional<Pages> memory;
        Owned<ibv_mr> region;
    };
    End client;
    End server;

private:
    rdma_cm_id* await(rdma_cm_event_type type);
    void complete_one() const;

    rdma_event_channel* channel_ = rdma_create_event_channel();
    rdma_cm_id* listener_ = nullptr;
};

}  // namespace uroce::test
