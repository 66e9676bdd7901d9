// Moves private pages into memfds, which the NIC can map, and back. The address and the contents
// stay. This is the mechanism only: placement.cpp decides when a move is safe.
#pragma once

#include <map>
#include <vector>

#include "verbs_provider/memory/address_space.hpp"
#include "verbs_provider/memory/shared_files.hpp"

namespace uroce::provider {

// Whether this thread's stack or thread-local storage, which a move itself writes, is in `range`.
bool holds_thread_state(AddressRange range);

// Private memory that has no file's contents behind it.
bool is_anonymous(const MappedArea& area);

class MovedPages {
public:
    struct File {
        SharedFd fd;
        AddressRange origin;  // the pages that were moved in, which start the file
    };

    // The file that `area` maps, if it is one of ours. This goes by inode, never by address: the
    // program may have unmapped or remapped the pages.
    const File* file_of(const MappedArea& area) const;

    bool any_moved_from(AddressRange range) const;

    // Nothing else may write the pages meanwhile. The file's origin is short of `pages` if memory
    // ran out, and the result is null if nothing moved.
    const File* move_in(AddressRange pages);

    // `piece` is part of an area of one of our files. With other threads running, it becomes a
    // private mapping of an empty file, which unlike anonymous memory can be had without a gap.
    bool move_back(const MappedArea& piece, bool single_threaded) const;

    // Closes the files that the process no longer maps.
    void forget_unmapped();

    // Around fork(). The snapshot is taken before it, since the parent writes on right after.
    void take_snapshots();
    static void drop_snapshots();
    void become_snapshots();

private:
    void list_snapshots();

    std::map<FileIdentity, File> files_;
    // Held while there are files, so that a fork can always open /proc/self/maps in its place.
    UniqueFd spare_descriptor_;
};

}  // namespace uroce::provider
