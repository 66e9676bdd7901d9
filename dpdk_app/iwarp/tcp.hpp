// The kernel's TCP sockets, as an iWARP link uses them. None of them blocks.
#pragma once

#include <vector>

#include "common/os/unique_fd.hpp"
#include "host_abi/cm.hpp"
#include "iwarp_engine/wire/greeting.hpp"

namespace uroce::iwarp {

// Opens a socket that is tied to the interface, and binds it. Throws an Error with no text. Unless
// it is to be `alone`, it may share its port with connections that are open or have just closed.
UniqueFd bound_socket(unsigned interface, const abi::CmAddress& address,
                      const abi::CmOptions& options, bool alone);
void set_traffic_class(const UniqueFd& socket, std::uint8_t traffic_class);

abi::CmAddress own_address_of(int socket);
abi::CmAddress peer_address_of(int socket);
std::uint32_t segment_bytes_of(int socket);

// Reads as much of a greeting as has arrived. Returns 0 once the reader has no more room, and else
// an errno, which is EAGAIN while more may come, and EPIPE if the peer has closed.
int read_greeting(int socket, GreetingReader& reader);
// For a socket that has sent nothing yet, and so has room.
bool send_greeting(int socket, const Greeting& greeting);

// The bytes that a socket has had no room for.
class Unsent {
public:
    enum class Progress : std::uint8_t { done, blocked, failed };  // the last with errno set

    bool empty() const { return bytes_.empty(); }
    void append(Bytes more) { bytes_.insert(bytes_.end(), more.begin(), more.end()); }

    Progress send(int socket);
    // While it is empty. It keeps what the socket does not take. The bytes begin a TCP segment, and
    // so does each cut, which is given as the number of bytes that follow it.
    Progress send(int socket, Bytes bytes, std::vector<std::size_t> cuts = {});

private:
    Progress send_from(int socket, Bytes& bytes);

    std::vector<std::size_t> cuts_;
    std::vector<std::byte> bytes_;
    std::size_t sent_ = 0;
};

}  // namespace uroce::iwarp
