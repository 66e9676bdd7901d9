#include "common/os/files.hpp"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <array>
#include <csignal>
#include <filesystem>

#include "common/os/unique_fd.hpp"

namespace uroce {
namespace {

namespace fs = std::filesystem;

struct Files : testing::Test {
    void SetUp() override { ASSERT_NE(::mkdtemp(folder.data()), nullptr); }
    void TearDown() override { fs::remove_all(folder); }
    std::string file() const { return folder + "/file"; }

    std::string folder = fs::temp_directory_path() / "uroce-files-XXXXXX";
};

TEST_F(Files, ReplacingKeepsPermissionsAndSymbolicLinks) {
    write_file(file(), "old and longer");
    fs::permissions(file(), fs::perms::owner_all);
    fs::create_symlink("file", folder + "/link");
    check_replaceable(folder + "/link");
    check_replaceable(folder + "/absent");
    replace_file(folder + "/link", "new");
    EXPECT_EQ(read_file(file()), "new");
    EXPECT_EQ(fs::status(file()).permissions(), fs::perms::owner_all);
    EXPECT_EQ(symlink_target_name(folder + "/link"), "file");
    EXPECT_EQ(names_in(folder), (std::vector<std::string>{"file", "link"}));
}

TEST_F(Files, AFailedReplacementLeavesOnlyTheOldFile) {
    write_file(file(), "old");
    rlimit usual{};
    ::getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit small{4, usual.rlim_max};
    std::signal(SIGXFSZ, SIG_IGN);
    ::setrlimit(RLIMIT_FSIZE, &small);
    EXPECT_THROW(replace_file(file(), "too long"), Mistake);
    ::setrlimit(RLIMIT_FSIZE, &usual);
    EXPECT_EQ(read_file(file()), "old");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
}

TEST_F(Files, APipeIsWrittenAndNotReplaced) {
    std::array<int, 2> ends{};
    ASSERT_EQ(::pipe(ends.data()), 0);
    const UniqueFd reader(ends[0]), writer(ends[1]);
    replace_file("/dev/fd/" + std::to_string(writer.get()), "text");
    std::array<char, 8> text{};
    EXPECT_EQ(::read(reader.get(), text.data(), text.size()), 4);
}

TEST_F(Files, ReadingStopsAtItsLimit) {
    write_file(file(), std::string(1 << 20, 'x'));
    EXPECT_EQ(read_file(file()).size(), 1U << 20);
    EXPECT_THROW(read_file("/dev/zero"), Mistake);
    EXPECT_THROW(read_file(folder + "/absent"), Mistake);
    EXPECT_EQ(read_file(folder + "/absent", true), "");
}

}  // namespace
}  // namespace uroce
