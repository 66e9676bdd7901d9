// Frames that Soft-RoCE and hardware really sent.
#include "tests/roce_engine/support/captures.hpp"

#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

namespace fs = std::filesystem;
using wire::Operation;

bool names_memory(const wire::Packet& packet) {
    const wire::OpcodeTraits& traits = packet.traits();
    return traits.first && traits.operation > Operation::send && !traits.is_response();
}

// Our writer, given what our parser read, must make the same bytes from the PSN to the payload.
void expect_same_when_written(const wire::Packet& packet) {
    const wire::OpcodeTraits& traits = packet.traits();
    wire::TransportHeaders headers{
        .opcode = packet.opcode(), .ack_request = packet.ack_requested(), .psn = packet.psn()};
    wire::Flow flow{.destination = address_of(2)};
    if (traits.service_bytes != 0) {
        headers.qkey_or_srq = packet.qkey();
        flow.source_qpn = packet.source_qpn();
    }
    if (traits.aeth) {
        headers.syndrome = packet.syndrome();
        headers.msn = packet.msn();
    }
    if (traits.immediate) headers.immediate = packet.immediate();
    if (names_memory(packet)) headers.reth = packet.reth();
    if (traits.operation == Operation::atomic_acknowledge)
        headers.atomic_value = packet.atomic_original();
    if (traits.operation == Operation::compare_swap || traits.operation == Operation::fetch_add) {
        headers.atomic_value = packet.atomic_eth().swap_or_add;
        headers.atomic_compare = packet.atomic_eth().compare;
    }
    Bytes ours(wire::max_frame_bytes);
    const std::size_t end =
        wire::HeaderTemplate(flow).write(ours.data(), headers, packet.payload_bytes());
    const std::size_t length = end - (bth_at + 8);
    EXPECT_EQ(slice(ours, bth_at + 8, length),
              Bytes(packet.payload().data() - length, packet.payload().data()));
}

// Returns the number of frames.
std::size_t check_folder(const fs::path& folder) {
    std::size_t count = 0;
    for (const fs::directory_entry& file : fs::directory_iterator(folder)) {
        if (file.path().extension() != ".pcap") continue;
        for (const Bytes& frame : read_capture(file)) {
            SCOPED_TRACE(file.path().filename().string());
            const wire::Packet packet = packet_in(frame).value();
            EXPECT_TRUE(packet.icrc_holds());
            EXPECT_TRUE(packet.traits().operation != Operation::unknown ||
                        packet.opcode() == wire::cnp_opcode);
            expect_same_when_written(packet);
            ++count;
        }
    }
    return count;
}

TEST(Captures, EveryRxeFrameParsesAndItsIcrcHolds) {
    EXPECT_GT(check_folder(rxe_folder()), 300U);
}

TEST(Captures, EveryHardwareFrameParsesAndItsIcrcHolds) {
    const fs::path folder = hardware_folder();
    if (!fs::is_directory(folder)) {
        GTEST_SKIP() << "no captures of hardware in " << folder << "; set UROCE_HARDWARE_CAPTURES";
    }
    EXPECT_GT(check_folder(folder), 0U);
}

// The client's requests, with our QP number and key put in, must get the answers that rxe gave.
class Replay : public Script, public testing::WithParamInterface<const char*> {
protected:
    static std::string summary(const wire::Packet& packet) {
        std::string text =
            describe(packet) + ", " + std::to_string(packet.payload_bytes()) + " bytes";
        if (packet.traits().aeth) text += ", MSN " + std::to_string(packet.msn());
        if (packet.traits().operation == Operation::atomic_acknowledge) {
            text += ", was " + std::to_string(packet.atomic_original());
        }
        return text;
    }

    // The script's peer is host 2, so the two addresses change places too.
    Bytes readdressed(Bytes frame, const Qp& qp) const {
        wire::store(frame.data(), host.engine.config().mac);
        std::swap(frame[ip_at + 15], frame[ip_at + 19]);
        wire::store_be(&frame[bth_at + 4], qp.number());
        if (names_memory(packet_in(resealed(frame)).value()) && !about("bad_rkey")) {
            wire::store_be(&frame[extensions_at + 8], target.key());
        }
        return resealed(frame);
    }

    static bool about(const char* words) { return std::strstr(GetParam(), words) != nullptr; }
};

TEST_P(Replay, OurResponderAnswersAsRxeDid) {
    const std::vector<Bytes> capture =
        read_capture(rxe_folder() / (GetParam() + std::string(".pcap")));
    const wire::Packet first = packet_in(capture.at(0)).value();
    attributes.receive_psn = first.psn().value();
    attributes.min_rnr_timer = 26;
    if (names_memory(first)) target.region.grant.iova = first.reth().address;
    if (about("atomic"))
        wire::store(target.bytes.data(), packet_in(capture.at(1))->atomic_original());
    Qp& qp = open();
    while (!about("rnr") && qp.post_receive(1, {target.whole()})) {
    }

    std::vector<std::string> theirs;
    std::vector<std::string> ours;
    for (const Bytes& frame : capture) {
        const wire::Packet captured = packet_in(frame).value();
        const bool from_client = captured.source() == first.source();
        if (captured.traits().is_response()) {
            if (!from_client) theirs.push_back(summary(captured));
        } else if (from_client) {
            give_frames({readdressed(frame, qp)});
            sent();
            for (std::size_t i = 0; i != frames.size(); ++i) ours.push_back(summary(packet(i)));
        }
    }
    EXPECT_FALSE(ours.empty());
    EXPECT_EQ(ours, theirs);
}

INSTANTIATE_TEST_SUITE_P(Captures, Replay,
                         testing::Values("rc_atomic_fetchadd_cmpswap",
                                         "rc_nak_remote_access_bad_rkey", "rc_read_odd_lengths",
                                         "rc_rnr_nak_retry_exceeded", "rc_send_odd_lengths_imm",
                                         "rc_send_pingpong_multipacket", "rc_seq_nak_go_back_n",
                                         "rc_write_odd_lengths_imm", "rc_write_psn_wrap"),
                         [](const auto& capture) { return std::string(capture.param); });

}  // namespace
}  // namespace uroce::test
