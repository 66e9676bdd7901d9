// QPs as those who watch a link see them.
#pragma once

#include <vector>

#include "host_abi/qp_list.hpp"

namespace uroce {

struct Caller;
class Client;
class Cores;
struct QueuePair;

abi::QpOwner identify(const Caller& process);

// Leaves out what only the transport knows. On the QP's own core, or inside a call to the
// dataplane. It does not allocate.
abi::QpRecord record_of(const QueuePair& qp, const abi::QpOwner& owner);

// The QPs of `clients` that the filter admits, in the order of their numbers.
std::vector<abi::QpRecord> list_qps(Cores& cores, const std::vector<Client*>& clients,
                                    const abi::ListQps& filter);

// As list_qps, without disturbing the dataplane.
std::vector<std::uint32_t> list_qp_numbers(const std::vector<Client*>& clients);

}  // namespace uroce
