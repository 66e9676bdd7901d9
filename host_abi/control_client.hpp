// The caller's side of the control socket.
#pragma once

#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "host_abi/control.hpp"
#include "host_abi/message_socket.hpp"

namespace uroce::abi {

template <typename Reply>
struct Answer {
    int error = 0;            // an errno; ECONNRESET or EPIPE when the link has gone
    std::string explanation;  // for the user, when the errno does not say enough
    Reply reply{};
    std::vector<UniqueFd> fds;
};

// Sends one request and waits for its answer. One call at a time may use a socket.
template <typename Request>
Answer<typename Request::Reply> call(int socket, const Request& request,
                                     std::span<const int> fds = {}, std::uint64_t serial = 0) {
    static_assert(std::is_trivially_copyable_v<Request>);
    Answer<typename Request::Reply> answer;
    const RequestHeader question{version, Request::operation, serial};
    answer.error = send_message(socket, bytes_of(question), bytes_of(request), fds);

    Message message;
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

}  // namespace uroce::abi
