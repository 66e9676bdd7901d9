// Address handles. The NIC does not know of them: each work request carries a copy of the address.
#pragma once

#include <infiniband/verbs.h>

#include "verbs_provider/objects/context.hpp"
#include "verbs_provider/objects/use_count.hpp"

namespace uroce::provider {

struct AddressHandle : ibv_ah {
    abi::AddressVector path;
    Use domain;
};

inline AddressHandle& ours(ibv_ah* ah) {
    return *static_cast<AddressHandle*>(ah);
}

abi::AddressVector address_vector(Context& context, const ibv_ah_attr& attributes);

ibv_ah* create_address_handle(ibv_pd* pd, ibv_ah_attr* attributes);
void destroy_address_handle(ibv_ah* ah);

// These two work out the address of a received datagram's sender.
void reply_address(ibv_context* context, std::uint8_t port, ibv_wc* completion, ibv_grh* header,
                   ibv_ah_attr* attributes);
ibv_ah* create_reply_handle(ibv_pd* pd, ibv_wc* completion, ibv_grh* header, std::uint8_t port);

}  // namespace uroce::provider
