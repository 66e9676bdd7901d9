#include "common/toml_file/value.hpp"

#include <gtest/gtest.h>

#include "common/toml_file/units.hpp"

namespace uroce::toml_file {
namespace {

using namespace std::chrono_literals;

std::string complaint(std::string_view text, const std::function<void(const Value&)>& read) {
    try {
        read(parse(text, "a.toml"));
    } catch (const Mistake& mistake) {
        return mistake.what();
    }
    return "none";
}

TEST(Units, TakeTheUsualSpellings) {
    for (const char* text : {"2.5 Gb/s", "2.5Gbps", "2500 Mbit/s", " 2.5g ", "2.5\xc2\xa0Gb/s"}) {
        EXPECT_EQ(parse_rate(text), 2.5e9) << text;
    }
    EXPECT_EQ(parse_bytes("150 KB"), 150'000);
    EXPECT_EQ(parse_bytes("2MiB"), 2 << 20);
    EXPECT_EQ(parse_bytes("4096"), 4096);
    EXPECT_EQ(parse_nanoseconds("1.5 \xc2\xb5s"), 1500);
    EXPECT_EQ(parse_fraction("50 %"), 0.5);
}

TEST(Units, RefuseWhatCouldBeMisread) {
    for (const char* text : {"100", "1 GB/s", "2,5 Gb/s", "1 000 Mb/s", "-1G", "nan G", "G", ""}) {
        EXPECT_FALSE(parse_rate(text)) << text;
    }
    for (const char* text : {"150 Kb", "1,500", "5K"}) EXPECT_FALSE(parse_bytes(text)) << text;
    EXPECT_FALSE(parse_nanoseconds("200"));
}

TEST(Value, ReadsNestedTablesInTheFilesOrder) {
    const Value file =
        parse("\xef\xbb\xbfz = 1\r\n[[a]]\rt = '3 ms'\r\n[[a]]\nb.p = 'x'", "d/a.toml");
    EXPECT_EQ(file.entries()[0].items()[0].integer(0, 1), 1);
    ASSERT_EQ(file.at("a").items().size(), 2U);
    EXPECT_EQ(file.at("a").items()[0].at("t").time(0s, 1s), 3ms);
    const Value& path = file.at("a").items()[1].at("b").at("p");
    EXPECT_EQ(path.origin(), "d/a.toml:5");
    EXPECT_EQ(path.path(), "d/x");
}

TEST(Value, ComplaintsNameTheLineTheKeyAndTheRemedy) {
    EXPECT_EQ(complaint("[t]\nrtae = 1",
                        [](auto& f) {
                            f.at("t").allow_only({"mtu", "rate"});
                        }),
              "a.toml:2: unknown key rtae in t; the nearest valid key is rate");
    EXPECT_EQ(complaint("\n[t]", [](auto& f) { f.at("t").at("x"); }),
              "a.toml:2: t needs the key x");
    EXPECT_EQ(complaint("r = '2T'", [](auto& f) { f.at("r").rate(1e6, 1e12); }),
              R"(a.toml:1: r cannot be "2T"; give a rate from "1 Mb/s" to "1 Tb/s")");
    EXPECT_EQ(complaint(R"(c = "\u001b")",
                        [](auto& f) {
                            f.at("c").choice({"a", "b", "c"});
                        }),
              R"(a.toml:1: c cannot be "?"; give "a", "b" or "c")");
    EXPECT_EQ(complaint("n = nan", [](auto& f) { f.at("n").number(0, 1); }),
              "a.toml:1: n cannot be nan; give a number from 0 to 1");
}

TEST(Value, AKeyTooDeepForTheStackIsRefused) {
    std::string text = "\n";
    for (unsigned i = 0; i < 200'000; ++i) text += "a.";
    EXPECT_EQ(complaint(text + "a = 1", [](auto&) {}),
              "a.toml:2: over 1000 dots are more than a key may have");
}

}  // namespace
}  // namespace uroce::toml_file
