// How a QP stops, and whom it tells.
#pragma once

#include "roce_engine/transport/core.hpp"

namespace uroce {

// After the completions that came before it.
void raise_event(Core& core, QueuePair& qp, abi::AsyncEventType type);

// Before the QP is stopped. Only the first cause is kept, counted and told to the observer.
void note_failure(Core& core, QueuePair& qp, abi::QpFailure failure);

// Flushes both queues. In error, it flushes what has been posted since.
void enter_error(Core& core, QueuePair& qp);

// The failed request has been completed. An unreliable QP goes on receiving.
void stop_after_send_error(Core& core, QueuePair& qp, Status status);

// Sends a fatal NAK, after the replies to earlier requests. The program learns of it from an
// event, unless it has been told by a completion.
void refuse_request(Core& core, QueuePair& qp, Psn psn, std::uint8_t syndrome, bool told);

// Lands all that is listed, and stops the QPs that met a fault or overran a CQ. Every entry into
// the engine ends with this.
void settle(Core& core);

}  // namespace uroce
