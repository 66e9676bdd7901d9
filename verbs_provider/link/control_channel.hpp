// One connection to a link, shared by the threads of a process and by its forked children.
//
// A server that has dropped root, or changed its root folder, can no longer reach a link's socket.
// Any connection that it has to that link is then an entrance, through which it gets another.
#pragma once

#include <pthread.h>

#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "common/os/mapping.hpp"
#include "host_abi/control_client.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/descriptor_identity.hpp"
#include "verbs_provider/link/device.hpp"

namespace uroce::provider {

enum class Purpose : std::uint8_t { verbs, connection_manager };

template <typename Reply>
class Creation;

class ControlChannel {
public:
    explicit ControlChannel(const Device& link, Purpose use = Purpose::verbs);
    ~ControlChannel();

    int socket() const { return socket_.get(); }
    bool has_its_socket() const { return identity_of(socket()) == identity_; }
    // This is false in a forked child, whose memory the NIC cannot reach through this connection.
    bool opened_here() const { return opener_ == ::getpid(); }

    // Throws the NIC's refusal, after printing its explanation.
    template <typename Request>
    abi::Answer<typename Request::Reply> call(const Request& request,
                                              std::span<const int> fds = {}) {
        auto answer = try_call(request, fds);
        check(answer.error, answer.explanation);
        return answer;
    }

    template <typename Request>
    Creation<typename Request::Reply> create(const Request& request,
                                             std::span<const int> fds = {}) {
        auto answer = try_call(request, fds);
        if (answer.error != 0 && answer.reply.handle != 0) destroy(answer.reply.handle);
        check(answer.error, answer.explanation);
        return {*this, std::move(answer)};
    }

    template <typename Request>
    abi::Answer<typename Request::Reply> try_call(const Request& request,
                                                  std::span<const int> fds = {}) {
        const std::lock_guard lock(turn());
        return abi::call(socket_.get(), request, fds, ++turn().serial);
    }

    // This succeeds even if the link has gone, so that a program can still clean up.
    void destroy(abi::Handle handle);

    // Returns once the NIC has let go of everything made through this connection.
    void hang_up();

    const Device& device;
    const Purpose purpose;

private:
    // The right to use the socket. It lies in a page that children share, and survives its holder.
    struct Turn {
        pthread_mutex_t mutex;
        std::uint64_t serial;
        void lock();
        void unlock();
    };

    Turn& turn() const { return *reinterpret_cast<Turn*>(shared_page_.data()); }
    void check(int error, const std::string& explanation);

    const pid_t opener_ = ::getpid();
    UniqueFd socket_;
    FileIdentity identity_;
    Mapping shared_page_;
    std::atomic<bool> departure_reported_ = false;
};

// A new object in the NIC, which is destroyed again unless the provider's half gets built too.
template <typename Reply>
class Creation : public abi::Answer<Reply> {
public:
    Creation(ControlChannel& channel, abi::Answer<Reply>&& answer)
        : abi::Answer<Reply>(std::move(answer)), channel_(channel) {}
    Creation(const Creation&) = delete;
    ~Creation() {
        if (!kept_) attempt([this] { channel_.destroy(this->reply.handle); });
    }

    abi::Handle keep() {
        kept_ = true;
        return this->reply.handle;
    }

private:
    ControlChannel& channel_;
    bool kept_ = false;
};

// The links that only an entrance leads to, in the order in which they were first listed.
std::vector<const Device*> entered_links_out_of_reach();

bool is_open_for_verbs(const Device& device);

// Returns nothing if no entrance leads to the link any more.
std::optional<abi::LinkInfo> describe_through_entrance(const Device& device);

}  // namespace uroce::provider
