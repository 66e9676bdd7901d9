// One QP's recovery from loss: how much it may have in flight, whether a complaint or a silence
// means that it must send everything again, and when it gives up. The requester carries out what
// this decides.
#pragma once

#include "host_abi/verbs.hpp"
#include "roce_engine/config.hpp"
#include "roce_engine/recovery/send_window.hpp"

namespace uroce {

class GoBackN {
public:
    enum class Remedy : std::uint8_t { none, go_back, give_up };

    // What the end of the QP's timer means.
    enum class Expiry : std::uint8_t { receiver_ready, early_retry, ack_overdue };

    // How many times in one ACK timeout a QP checks whether a pause still explains the silence.
    static constexpr int pause_checks_per_timeout = 16;

    const SendWindow& window() const { return window_; }
    bool waits_for_receiver() const { return waits_for_receiver_; }
    std::uint8_t retries_left() const { return retries_left_; }

    void set_retries(std::uint8_t count) { retries_left_ = count; }
    void set_rnr_retries(std::uint8_t count) { rnr_retries_left_ = count; }

    void handle_progress(std::uint32_t packets, const abi::QpAttributes& attributes) {
        window_.handle_progress(packets);
        retries_left_ = attributes.retry_count;
        rnr_retries_left_ = attributes.rnr_retry;
        loss_is_known_ = waits_for_receiver_ = false;
    }

    // Begins a wait for an ACK, and returns how long it lasts.
    Time begin_ack_wait(Time ack_timeout) {
        checks_without_pause_ = 0;
        return may_retry_early_ ? ack_timeout / early_retry_divisor : ack_timeout;
    }

    Remedy handle_nak(const EngineConfig& config, std::uint32_t path_mtu);
    // A response has passed a READ or an atomic that is still unanswered.
    Remedy handle_implied_nak(const EngineConfig& config, std::uint32_t path_mtu,
                              bool has_packets_in_flight);
    Remedy handle_rnr_nak(const abi::QpAttributes& attributes);

    Expiry handle_expiry();
    // An ACK is overdue on a link that was paused lately, and is not paused at this moment. Under
    // steady congestion there is always another pause, so the gaps between them are sampled. True
    // until they add up to a whole timeout.
    bool count_gap_between_pauses() { return checks_without_pause_++ != pause_checks_per_timeout; }
    Remedy handle_ack_timeout(std::uint32_t full_window);
    // False if none is left.
    bool spend_retry();

private:
    static constexpr int early_retry_divisor = 16;

    Remedy handle_loss(std::uint32_t full_window);

    SendWindow window_;
    std::uint8_t retries_left_ = 0;
    std::uint8_t rnr_retries_left_ = 0;
    std::uint8_t checks_without_pause_ = 0;
    bool loss_is_known_ = false;  // of the oldest unacknowledged packet
    bool may_retry_early_ = false;
    bool waits_for_receiver_ = false;  // after an RNR NAK
};

}  // namespace uroce
