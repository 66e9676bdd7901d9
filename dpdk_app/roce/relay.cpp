#include "dpdk_app/roce/relay.hpp"

#include <fcntl.h>

#include "common/os/errors.hpp"
#include "common/os/shared_memory.hpp"

namespace uroce {

Relay::Relay(int first_eventfd, int second_eventfd) {
    const SharedMemory memory = SharedMemory::create("uroce-relay", sizeof(cable::Layout), false);
    for (const unsigned side : {0U, 1U}) {
        cable::Connection& connection = connections_[side];
        connection.memory = Mapping::shared(memory.fd.get(), sizeof(cable::Layout));
        if (!connection.memory) throw_errno("map a relay between cores");
        connection.side = side;
        connection.wake_peer =
            checked_fd(::fcntl(side == 0 ? second_eventfd : first_eventfd, F_DUPFD_CLOEXEC, 0),
                       "copy an eventfd");
        ends_[side].plug(&connection);
    }
}

}  // namespace uroce
