// The bytes of a report, as docs/selective-repeat.md gives them.
#include <gtest/gtest.h>

#include "roce_engine/wire/selective.hpp"

namespace uroce::wire {
namespace {

using Words = std::vector<std::uint32_t>;

std::vector<std::byte> bytes_of(const Words& words) {
    std::vector<std::byte> bytes(4 * words.size());
    for (std::size_t i = 0; i != words.size(); ++i) store_be(&bytes[4 * i], words[i]);
    return bytes;
}

Words example() {
    // clang-format off
    return {1, 2,   3, 4,   0x10000,   5,   6,
            0xa0fffffe, 0x80000007, 2,
            0xc0000009, 0, 1,
            1, 4,   6, 7,
            2, 3};
    // clang-format on
}

TEST(AReport, IsReadAndWrittenAsSpecified) {
    const Report expected{0x100000002,
                          0x300000004,
                          0x10000,
                          5,
                          6,
                          {true, false, true, Psn(0xfffffe), Psn(7), {{1, 4}, {6, 7}}},
                          {true, true, false, Psn(9), std::nullopt, {{2, 3}}}};
    Report report;
    ASSERT_TRUE(report.parse(bytes_of(example())));
    EXPECT_EQ(report, expected);
    std::array<std::byte, 128> buffer{};
    EXPECT_TRUE(std::ranges::equal(expected.write(buffer), bytes_of(example())));
}

TEST(AReport, MayHaveMoreAtItsEndButNoLess) {
    Words words = example();
    words.push_back(1);
    EXPECT_TRUE(Report().parse(bytes_of(words)));
    for (words = example(); !words.empty();) {
        words.pop_back();
        EXPECT_FALSE(Report().parse(bytes_of(words))) << words.size();
    }
}

TEST(AReport, IsRefusedWithoutASpanOrWithRangesOutOfOrder) {
    using Change = std::pair<std::size_t, std::uint32_t>;
    for (const auto& [at, value] :
         {Change{4, 0}, {9, ~0U}, {13, 0}, {14, 1}, {15, 4}, {16, Psn::half_range}}) {
        Words words = example();
        words[at] = value;
        EXPECT_FALSE(Report().parse(bytes_of(words))) << at;
    }
}

}  // namespace
}  // namespace uroce::wire
