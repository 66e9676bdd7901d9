#include "verbs_provider/memory/shared_block.hpp"

#include <fcntl.h>

#include "common/os/shared_memory.hpp"
#include "verbs_provider/boundary.hpp"
#include "verbs_provider/descriptor_identity.hpp"
#include "verbs_provider/fork_lock.hpp"
#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/shared_files.hpp"

namespace uroce::provider {

// No offset is used twice. That costs nothing, since a freed block leaves a hole.
struct BlockFile {
    explicit BlockFile(std::uint64_t bytes)
        : fd(create_sealed_memfd("uroce-buffers", bytes)), size(bytes) {
        require(static_cast<bool>(fd), errno == EFBIG ? ENOMEM : errno);
        identity = identity_of(fd.get());
    }
    BlockFile(const BlockFile&) = delete;
    BlockFile& operator=(const BlockFile&) = delete;
    ~BlockFile() {
        if (!is_open()) static_cast<void>(fd.release());
    }

    bool is_open() const { return identity_of(fd.get()) == identity; }
    // A forked child shares the file, and must neither cut blocks from it nor empty its parent's.
    bool may_change() const { return creator == ::getpid() && is_open(); }

    UniqueFd fd;
    FileIdentity identity;
    const pid_t creator = ::getpid();
    const std::uint64_t size;
    std::uint64_t used = 0;
};

namespace {

constexpr std::uint64_t file_bytes = std::uint64_t{1} << 46;

struct CurrentFile {
    std::mutex mutex;
    std::weak_ptr<BlockFile> file;
};

constexpr auto current = process_wide<CurrentFile>;

}  // namespace

SharedBlock::SharedBlock(std::size_t size) {
    require(size <= file_bytes, ENOMEM);
    const std::uint64_t bytes = page_end(std::max<std::size_t>(size, 1));
    {
        const std::lock_guard lock(current().mutex);
        file_ = current().file.lock();
        if (!file_ || !file_->may_change() || bytes > file_->size - file_->used) {
            const auto allowed = std::min<std::uint64_t>(file_bytes, largest_shared_memory());
            file_ = std::make_shared<BlockFile>(std::max(bytes, allowed));
            current().file = file_;
        }
        offset_ = std::exchange(file_->used, file_->used + bytes);
    }
    mapping_ = Mapping::shared(file_->fd.get(), bytes, offset_);
    require(static_cast<bool>(mapping_), ENOMEM);
}

SharedBlock::~SharedBlock() {
    const std::size_t bytes = mapping_.size();
    // Unmapping comes first: it revokes any region that is left, so the NIC cannot refill the hole.
    mapping_ = {};
    if (!file_->may_change()) return;
    ::fallocate(file_->fd.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                static_cast<off_t>(offset_), static_cast<off_t>(bytes));
}

}  // namespace uroce::provider
