// Answers the commands that librdmacm writes to the kernel (<rdma/rdma_user_cm.h>).
#pragma once

#include <mutex>
#include <unordered_map>

#include "verbs_provider/cm/id.hpp"
#include "verbs_provider/cm/kernel_structs.hpp"

namespace uroce::provider::cm {

// All of a process's channels and ids. One thread at a time may use it.
class Commands {
public:
    int open_channel();
    // Returns null for a descriptor that is not a channel. It has a lock of its own, so a thread
    // that begins to wait before the channel is closed finds it even while another talks to a link.
    std::shared_ptr<Channel> channel(int fd) const;
    void close_channel(int fd);

    // Returns false for a GET_EVENT that finds no event, and never waits for one.
    bool execute(const std::shared_ptr<Channel>& channel, std::span<const std::byte> command);

    void before_fork() { channels_mutex_.lock(); }
    void after_fork_in_parent() { channels_mutex_.unlock(); }
    void after_fork_in_child();

private:
    struct Join {
        std::uint64_t user;
        std::uint32_t id;
        std::uint32_t events_reported;
    };

    rdma_ucm_create_id_resp create_id(const std::shared_ptr<Channel>& channel,
                                      const rdma_ucm_create_id& command);
    rdma_ucm_destroy_id_resp destroy_id(Id& id);
    void bind(Id& id, const ScopedAddress& address);
    void resolve_address(Id& id, const rdma_ucm_resolve_ip& command);
    void listen(Id& id, std::uint32_t backlog);
    rdma_ucm_create_id_resp join(Id& id, const rdma_ucm_join_ip_mcast& command);
    rdma_ucm_destroy_id_resp leave(std::uint32_t number);
    std::optional<rdma_ucm_event_resp> take_event(const std::shared_ptr<Channel>& channel);
    rdma_ucm_event_resp deliver(EventSource& source, const abi::CmEvent& event);

    Id& id(std::uint32_t number);
    Id& add(Id id);
    void forget(Id& id);
    std::uint32_t new_number();

    Sessions sessions_;
    mutable std::mutex channels_mutex_;
    std::unordered_map<int, std::shared_ptr<Channel>> channels_;
    std::unordered_map<std::uint32_t, Id> ids_;
    std::unordered_map<std::uint32_t, Join> joins_;
    std::uint32_t last_number_ = 0;
};

}  // namespace uroce::provider::cm
