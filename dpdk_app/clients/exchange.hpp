// One request on a control socket, and its answer.
#pragma once

#include "common/os/errors.hpp"
#include "common/os/message_socket.hpp"
#include "host_abi/control.hpp"

namespace uroce {

class Exchange {
public:
    Exchange(int socket, SocketMessage& message) : socket_(socket), message_(message) {
        std::memcpy(&header_, message.bytes.data(), std::min(message.size, sizeof header_));
    }

    const abi::RequestHeader& header() const { return header_; }

    // The descriptors that came with the request.
    std::size_t fd_count() const { return message_.fds.size(); }
    UniqueFd take_fd(std::size_t index) {
        if (index >= fd_count()) throw Error(message_.fds_lost ? EMFILE : EINVAL);
        return std::move(message_.fds[index]);
    }

    // The descriptors that go with the reply. The first must stay open until it is sent.
    void attach(int fd) { reply_fds_.push_back(fd); }
    void attach(UniqueFd fd) {
        attach(fd.get());
        owned_.push_back(std::move(fd));
    }

    // Calls `server.answer(request, *this)` if the request is of one of the types.
    template <typename... Requests, typename Server>
    bool dispatch(Server& server) {
        return ((header_.operation == Requests::operation && answer<Requests>(server)) || ...);
    }

    void refuse(int error, std::string_view explanation) {
        reply_fds_.clear();
        send(error, std::as_bytes(std::span(explanation)));
    }

    // False if the client has gone, or has stopped reading its answers.
    bool delivered() const { return delivered_; }

private:
    template <typename Request, typename Server>
    bool answer(Server& server) {
        Request request;
        if (message_.size != sizeof header_ + sizeof request) throw Error(EPROTO);
        std::memcpy(&request, &message_.bytes[sizeof header_], sizeof request);
        const typename Request::Reply reply = server.answer(request, *this);
        send(0, abi::bytes_to_send(reply));
        return true;
    }

    void send(int error, std::span<const std::byte> body) {
        const abi::ReplyHeader header{header_.serial, error, 0};
        const int failure = send_message(socket_, bytes_of(header), body, reply_fds_);
        // Not this client's doing, so it keeps its device.
        if (failure == ETOOMANYREFS)
            throw Error(ENOMEM, "too many descriptors wait in unread sockets");
        delivered_ = failure == 0;
    }

    int socket_;
    SocketMessage& message_;
    abi::RequestHeader header_{};
    std::vector<int> reply_fds_;
    std::vector<UniqueFd> owned_;
    bool delivered_ = false;
};

}  // namespace uroce
