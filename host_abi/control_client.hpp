// The caller's side of the control socket.
#pragma once

#include <poll.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "common/os/message_socket.hpp"
#include "host_abi/control.hpp"

namespace uroce::abi {

static_assert(spans_per_request <= max_message_fds, "each span travels with its file");

template <typename Reply>
struct Answer {
    int error = 0;            // an errno
    std::string explanation;  // for the user, when the errno does not say enough
    Reply reply{};
    std::vector<UniqueFd> fds;
};

inline bool means_link_has_gone(int error) {
    return error == ECONNRESET || error == EPIPE;
}

// A link that has not answered within this time is taken to be suspended. The time is short enough
// for a command to say so within three seconds.
inline constexpr std::chrono::milliseconds link_patience{2700};

// Returns an errno, or 0.
template <typename Request>
int send_request(int socket, const Request& request, std::span<const int> fds = {},
                 std::uint64_t serial = 0) {
    static_assert(std::is_trivially_copyable_v<Request>);
    const RequestHeader question{version, Request::operation, serial};
    return send_message(socket, bytes_of(question), bytes_to_send(request), fds);
}

// Waits until each socket has an answer or has been hung up, for link_patience in all, and returns
// which are ready. A socket of -1 is never ready, and is not waited for.
inline std::vector<bool> await_answers(std::span<const int> sockets) {
    using Clock = std::chrono::steady_clock;
    const Clock::time_point deadline = Clock::now() + link_patience;
    std::vector<bool> answered;
    for (const int socket : sockets) {
        pollfd watched{socket, POLLIN, 0};
        const auto milliseconds_left = [&] {
            const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
            return std::max(0, static_cast<int>(left.count()));
        };
        answered.push_back(socket >= 0 &&
                           TEMP_FAILURE_RETRY(::poll(&watched, 1, milliseconds_left())) > 0);
    }
    return answered;
}

// Skips the answers to requests with another serial.
template <typename Reply>
Answer<Reply> receive_answer(int socket, std::uint64_t serial = 0) {
    Answer<Reply> answer;
    SocketMessage message;
    ReplyHeader header{~serial, 0, 0};
    while (answer.error == 0 && header.serial != serial) {
        answer.error = receive_message(socket, message);
        if (answer.error == 0 && message.size < sizeof header) answer.error = EPROTO;
        if (answer.error == 0) std::memcpy(&header, message.bytes.data(), sizeof header);
    }
    if (answer.error != 0) return answer;

    const auto body = std::span(message.bytes).first(message.size).subspan(sizeof header);
    if (header.error != 0) {
        answer.error = header.error;
        answer.explanation.assign(reinterpret_cast<const char*>(body.data()), body.size());
    } else if (body.size() != sizeof answer.reply) {
        answer.error = EPROTO;
    } else {
        // With EMFILE the reply is still filled in, so that the caller can destroy what it made.
        if (message.fds_lost) answer.error = EMFILE;
        std::memcpy(&answer.reply, body.data(), body.size());
        answer.fds = std::move(message.fds);
    }
    return answer;
}

// Sends one request and waits for its answer. One call at a time may use a socket.
template <typename Request>
Answer<typename Request::Reply> call(int socket, const Request& request,
                                     std::span<const int> fds = {}, std::uint64_t serial = 0) {
    if (const int error = send_request(socket, request, fds, serial)) return {error};
    return receive_answer<typename Request::Reply>(socket, serial);
}

}  // namespace uroce::abi
