#include "verbs_provider/kernel_view/paths.hpp"

#include <filesystem>
#include <fstream>
#include <map>

#include "verbs_provider/boundary.hpp"
#include "verbs_provider/kernel_view/shown_links.hpp"

namespace uroce::provider {
namespace {

namespace fs = std::filesystem;

using Entries = std::map<std::string, Destination>;  // of one folder, by name

constexpr std::string_view nodes_folder = "/dev/infiniband";
constexpr std::string_view management_class = "/sys/class/infiniband_mad";
// Programs only check that a node is a character device that they may read and write.
constexpr const char* stand_in_node = "/dev/null";

fs::directory_iterator listing_of(const fs::path& folder) {
    std::error_code missing;
    return {folder, missing};
}

// A folder in a class is a link's if it has the link's name, or names the link in its `ibdev`. A
// file there is for all links, unless the kernel has its own.
Entries class_entries(std::string_view folder, const std::vector<ShownLink>& links) {
    Entries entries;
    for (const auto& entry : listing_of(fs::absolute(runtime_dir().path()) += folder)) {
        const std::string name = entry.path().filename();
        std::error_code gone;
        if (entry.is_regular_file(gone)) {
            if (!fs::exists(fs::path(folder) / name, gone)) entries[name] = {entry.path()};
            continue;
        }
        std::string owner = name;
        std::ifstream(entry.path() / "ibdev") >> owner;
        for (const ShownLink& link : links) {
            if (link.device.name == owner)
                entries[name] = {entry.path(), Node::none, link.device.socket_path};
        }
    }
    return entries;
}

Entries node_entries(const std::vector<ShownLink>& links) {
    Entries entries{{"rdma_cm", {stand_in_node, Node::connection_manager}}};
    for (const ShownLink& link : links) entries[link.device.dev_name] = {stand_in_node};
    for (const auto& [name, entry] : class_entries(management_class, links)) {
        if (!entry.link_socket.empty())
            entries[name] = {stand_in_node, Node::management, entry.link_socket};
    }
    return entries;
}

// A real folder of symbolic links, as sysfs has them, so that every way of listing it works. It is
// named for what it holds, so processes share it and never change it.
fs::path merged_folder(std::string_view folder, Entries entries) {
    for (const auto& real : listing_of(folder)) {
        std::error_code gone;
        entries.insert({real.path().filename(), {fs::canonical(real, gone)}});
    }
    std::string content;
    for (const auto& [name, entry] : entries) content += name + '/' + entry.path + '\n';

    const bool may_write = ::eaccess(runtime_dir().path().c_str(), W_OK) == 0;
    const abi::RuntimeDir home = may_write ? runtime_dir() : abi::RuntimeDir(nullptr);
    require(home.prepare().empty());
    fs::path merged = fs::absolute(home.path()) / (".views-" + std::to_string(::geteuid()));
    ::mkdir(merged.c_str(), S_IRWXU);
    struct stat status {};
    require(::lstat(merged.c_str(), &status) == 0 && status.st_uid == ::geteuid());
    merged /= std::to_string(std::hash<std::string>{}(content));
    merged /= fs::path(folder).filename();
    fs::create_directories(merged);
    for (const auto& [name, entry] : entries) {
        std::error_code is_there;
        fs::create_symlink(entry.path, merged / name, is_there);
    }
    return merged;
}

void lead_to_links(Destination& destination) {
    const std::string path = destination.path;
    const std::string folder = path.substr(0, path.find('/', path.find("infiniband")));
    const std::size_t name_at = std::min(path.find_first_not_of('/', folder.size()), path.size());
    const std::string name = path.substr(name_at, path.find('/', name_at) - name_at);

    const std::vector<ShownLink> links = shown_links();
    if (links.empty()) return;
    const HidingLinks hiding;
    Entries entries = folder == nodes_folder ? node_entries(links) : class_entries(folder, links);
    if (const auto found = entries.find(name); found != entries.end()) {
        destination = found->second;
        destination.path += path.substr(name_at + name.size());
    } else if (!entries.empty() && (name.empty() || name == "." || name == "..")) {
        destination.path = merged_folder(folder, std::move(entries)) += path.substr(folder.size());
    }
}

}  // namespace

Destination destination_of(const char* path) {
    Destination destination{path};
    attempt_unnoticed([&] { lead_to_links(destination); });
    return destination;
}

}  // namespace uroce::provider
