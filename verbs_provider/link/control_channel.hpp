// One connection to a link, shared by the threads of a process and by its forked children.
#pragma once

#include <pthread.h>

#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "common/os/mapping.hpp"
#include "host_abi/control_client.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/link/device.hpp"
#include "verbs_provider/link/entrances.hpp"

namespace uroce::provider {

template <typename Reply>
class Creation;

class ControlChannel {
public:
    explicit ControlChannel(const Device& device, Purpose purpose = Purpose::verbs);

    int socket() const { return socket_.get(); }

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

    std::string link_name_;
    UniqueFd socket_;
    Mapping shared_page_;
    std::atomic<bool> departure_reported_ = false;
    std::optional<Entrance> entrance_;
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

}  // namespace uroce::provider
