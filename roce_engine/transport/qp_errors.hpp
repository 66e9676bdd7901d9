// How a QP stops, and whom it tells.
#pragma once

#include "roce_engine/transport/core.hpp"

namespace uroce {

// After the completions that came before it.
void raise_event(Core& core, QueuePair& qp, abi::AsyncEventType type);

// Before the QP is stopped. Only the first cause is kept, counted and told to the observer.
void note_failure(Core& core, QueuePair& qp, abi::QpFailure failure);

// Flushes both queues, and answers no more READs. In error, it flushes what has been posted since.
void enter_error(Core& core, QueuePair& qp);

// The failed request has been completed. An unreliable QP goes on receiving.
void stop_after_send_error(Core& core, QueuePair& qp, Status status);

// Stops the QP and sends a fatal NAK, after the replies to earlier requests. Until those have left,
// the responder hears no request and the program hears nothing, since it might reuse their memory.
void refuse_request(Core& core, QueuePair& qp, const FatalRequest& request);
// The program learns of the refusal from the receive that is to blame, or else from an event.
void finish_refusal(Core& core, QueuePair& qp);

// Lands all that is listed, and stops the QPs that met a fault or overran a CQ. Every entry into
// the engine ends with this.
void settle(Core& core);

}  // namespace uroce
