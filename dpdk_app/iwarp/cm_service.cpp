#include "dpdk_app/iwarp/cm_service.hpp"

#include "common/os/entropy.hpp"
#include "dpdk_app/link.hpp"

namespace uroce::iwarp {

TcpCmService::TcpCmService(Link& link, Interface& interface, TcpDataplane& dataplane,
                           EventLoop& loop)
    : CmService(link),
      Ids(*this, link.describe(), unguessable_number()),
      interface_(interface),
      connections_({interface.index(), link.settings().crc,
                    [this](abi::Handle session) -> const Caller& { return caller_of(session); }},
                   *this, Ids::link_, dataplane, loop),
      next_look_(loop, [this] {
          now_ = monotonic_now();
          poll_resolutions();
          flush();
      }) {}

// A route is enough. TCP finds the neighbour when it connects.
Reachability TcpCmService::resolve(const AddressPair& pair) {
    return interface_.reaches(pair) ? Reachability::resolved : Reachability::unreachable;
}

}  // namespace uroce::iwarp
