// Both ways of reading a process's mappings, of which a kernel uses only one.
#include "common/os/memory_map.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>

#include "common/os/unique_fd.hpp"

namespace uroce {
namespace {

constexpr std::size_t page = 4096, areas = 300;

// Pages of one file, with protections that alternate, so that the text fills several buffers.
class MemoryMap : public testing::Test {
protected:
    MemoryMap() {
        for (std::size_t index = 0; index < areas; index += 2) {
            ::mprotect(memory + index * page, page, PROT_READ);
        }
    }
    ~MemoryMap() override { ::munmap(memory, areas * page); }

    AddressRange pages(std::size_t first, std::size_t count) const {
        const auto start = reinterpret_cast<std::uintptr_t>(memory + first * page);
        return {start, start + count * page};
    }

    // Checks that it is shown the areas from the second on.
    auto checker() {
        return [this](const MappedArea& area) {
            const std::size_t index = ++visited;
            struct stat status {};
            ::fstat(file.get(), &status);
            EXPECT_EQ(area.range, pages(index, 1));
            EXPECT_EQ(area.protection, index % 2 == 0 ? PROT_READ : PROT_READ | PROT_WRITE);
            EXPECT_TRUE(area.shared);
            EXPECT_EQ(area.file_offset, index * page);
            EXPECT_EQ(area.file, FileIdentity(status.st_dev, status.st_ino));
            EXPECT_EQ(area.name, "/memfd:a name (deleted)");
            return true;
        };
    }

    const UniqueFd maps{::open("/proc/self/maps", O_RDONLY)};
    const UniqueFd file{::memfd_create("a name", 0)};
    char* memory = static_cast<char*>(
        ::mmap(nullptr, areas* page, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0));
    const AddressRange inner{pages(1, 0).start + 5, pages(areas - 1, 0).start - 5};
    std::size_t visited = 0;
};

TEST_F(MemoryMap, IsReadAsTextAgainAndAgain) {
    for (int round = 0; round != 2; ++round) {
        visited = 0;
        EXPECT_EQ(memory_map::read_areas(maps.get(), inner, checker()), 0);
        EXPECT_EQ(visited, areas - 2);
    }
}

TEST_F(MemoryMap, IsQueried) {
    const int error = memory_map::query_areas(maps.get(), inner, checker());
    if (error == ENOTTY) GTEST_SKIP() << "the kernel is older than 6.11";
    EXPECT_EQ(error, 0);
    EXPECT_EQ(visited, areas - 2);
}

TEST_F(MemoryMap, AnAccessibleRunEndsAtAHoleOrAMissingProtection) {
    ::munmap(memory + 5 * page, page);
    const AddressRange wanted{pages(1, 0).start + 5, pages(9, 0).start};
    EXPECT_EQ(accessible_run(maps.get(), wanted, PROT_READ), pages(1, 4));
    EXPECT_EQ(accessible_run(maps.get(), wanted, PROT_WRITE), pages(1, 1));
    EXPECT_TRUE(accessible_run(maps.get(), pages(5, 2), PROT_READ).empty());
    EXPECT_TRUE(accessible_run(-1, wanted, PROT_READ).empty());
}

}  // namespace
}  // namespace uroce
