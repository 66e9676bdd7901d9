// Short receives go to a waiting thread as parcels, and still land in order if it never takes them.
#include "tests/roce_engine/support/script.hpp"

namespace uroce::test {
namespace {

class Parcels : public Script {
protected:
    Parcels() {
        place.region.mailbox = &mailbox;
        place.region.plain = true;
        shared->attended = 1;
    }

    void deliver(const Bytes& payload) {
        qp.post_receive(next_psn, {place.whole()});
        give(qp, {Code::send_only, next_psn++, payload});
    }

    std::unique_ptr<abi::Mailbox> shared = std::make_unique<abi::Mailbox>();
    Mailbox mailbox{*shared, host.memory, true};
    Buffer& place = host.make_buffer(mtu, {Reach::copied});
    Qp& qp = open({.depth = 2 * abi::Mailbox::capacity});
    std::uint32_t next_psn = 0;
};

TEST_F(Parcels, CostNoCall) {
    deliver(pattern(abi::max_carried_bytes));
    EXPECT_EQ(completed(qp.receive_cq), "0 success");
    EXPECT_EQ(host.memory.calls, 0U);
    ASSERT_EQ(shared->posted, 1U);
    const abi::Parcel& parcel = shared->parcel(0);
    EXPECT_EQ(parcel.address, place.region.address);
    EXPECT_EQ(Bytes(parcel.bytes.begin(), parcel.bytes.begin() + parcel.length),
              pattern(abi::max_carried_bytes));
}

TEST_F(Parcels, AreOnlyForShortMessagesPlainRegionsAndWaitingThreads) {
    deliver(pattern(abi::max_carried_bytes + 1));
    place.region.plain = false;
    deliver(pattern(8));
    place.region.plain = true;
    shared->attended = 0;
    deliver(pattern(8));
    EXPECT_EQ(shared->posted, 0U);
    EXPECT_EQ(host.memory.calls, 3U);
}

TEST_F(Parcels, AreUnpackedByTheNicIfTheThreadHasLeft) {
    // The thread leaves in the middle of the burst, while the NIC copies a long message.
    Buffer& other = host.make_buffer(mtu, {Reach::copied});
    host.memory.before_call = [&] { shared->attended = 0; };
    qp.post_receive(0, {place.whole()});
    give_all(qp, {{Code::send_only, 0, pattern(100)},
                  {Code::write_only, 1, pattern(mtu), other.remote()}});
    EXPECT_EQ(shared->posted, 1U);
    EXPECT_EQ(slice(place.bytes, 0, 100), pattern(100));
}

TEST_F(Parcels, LandBeforeALaterWrite) {
    deliver(pattern(100));
    give(qp, {Code::write_only, 1, pattern(50, 7), place.remote()});
    EXPECT_EQ(shared->unpacked, 1U);
    EXPECT_EQ(slice(place.bytes, 0, 50), pattern(50, 7));
    EXPECT_EQ(slice(place.bytes, 50, 50), pattern(50, 50));
}

TEST_F(Parcels, LandBeforeALaterRead) {
    deliver(pattern(100));
    give(qp, {.code = Code::read_request, .psn = 1, .remote = place.remote(), .length = 100});
    sent();
    const wire::Packet answer = packet(frames.size() - 1);
    EXPECT_EQ(Bytes(answer.payload().begin(), answer.payload().end()), pattern(100));
}

TEST_F(Parcels, DoNotOvertakeAnEarlierWrite) {
    qp.post_receive(0, {place.whole()});
    give_all(qp, {{Code::write_only, 0, pattern(100, 7), place.remote()},
                  {Code::send_only, 1, pattern(100)}});
    EXPECT_EQ(shared->posted, 0U);
    EXPECT_EQ(slice(place.bytes, 0, 100), pattern(100));
}

TEST_F(Parcels, NeverOverwriteOnesThatWait) {
    for (std::uint32_t count = 0; count <= abi::Mailbox::capacity; ++count)
        deliver(pattern(8, count));
    EXPECT_EQ(shared->posted, abi::Mailbox::capacity);
    EXPECT_EQ(shared->unpacked, abi::Mailbox::capacity);
    EXPECT_EQ(slice(place.bytes, 0, 8), pattern(8, abi::Mailbox::capacity));
}

TEST_F(Parcels, NeedAValidKey) {
    qp.post_receive(0, {{place.address(), 100, place.key() + 1}});
    give(qp, {Code::send_only, 0, pattern(100)});
    EXPECT_EQ(completed(qp.receive_cq), "0 local_protection_error");
    EXPECT_EQ(shared->posted, 0U);
}

using News = Parcels;

TEST_F(News, OfAWriteComesOnlyOnceItHasLanded) {
    host.memory.before_call = [&] { EXPECT_FALSE(mailbox.has_news()); };
    give(qp, {Code::write_only, 0, pattern(100), place.remote()});
    EXPECT_TRUE(mailbox.has_news());
}

TEST_F(News, ComesOfAnAtomic) {
    give(qp, {.code = Code::fetch_add, .psn = 0, .remote = place.remote()});
    EXPECT_TRUE(mailbox.has_news());
}

TEST_F(Parcels, EndForAProgramThatKeepsTheLock) {
    deliver(pattern(100));
    shared->holder = abi::Mailbox::Holder::program;
    deliver(pattern(mtu, 1));
    deliver(pattern(100, 2));
    EXPECT_EQ(shared->posted, 1U);
    EXPECT_EQ(slice(place.bytes, 0, 100), pattern(100, 2));
    // When the holder goes on, it must not put the first message back.
    EXPECT_EQ(shared->parcel(0).length, 0U);
    EXPECT_EQ(shared->unpacked, 0U);
}

}  // namespace
}  // namespace uroce::test
