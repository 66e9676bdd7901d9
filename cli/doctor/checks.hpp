// The doctor's checks. They read /proc and /sys and ask who may use a file. None opens a device.
#pragma once

#include <string>
#include <vector>

#include "cli/link/view.hpp"
#include "cli/table.hpp"
#include "common/os/files.hpp"

namespace uroce::cli {

struct DoctorOptions {
    std::string netdev;
    std::string pci;
    std::string root;  // what stands before /proc, /sys and /dev
    std::vector<std::string> command;
    ViewOptions view;
};

struct Examination {
    DoctorOptions options;
    std::vector<Row> findings;
    int problems = 0;
    bool for_iwarp = false;

    std::string read(const std::string& path) const { return system_file(options.root + path); }
    std::vector<std::string> list(const std::string& path) const {
        return names_in(options.root + path);
    }
    std::string symlink_target(const std::string& path) const {
        return symlink_target_name(options.root + path);
    }
    std::uint64_t number(const std::string& path) const {
        return whole_number(read(path)).value_or(0);
    }

    void ok(const std::string& topic, const std::string& fact) {
        findings.push_back({"ok", topic, fact});
    }
    // For what costs speed, or rules out a kind of port that was not asked about.
    void advise(const std::string& topic, const std::string& fact, const std::string& remedy) {
        fault(false, topic, fact, remedy);
    }
    // It is `fatal` if a link will not work.
    void fault(bool fatal, const std::string& topic, const std::string& fact,
               const std::string& remedy) {
        findings.push_back({fatal ? "PROBLEM" : "advice", topic, fact});
        findings.push_back({"", "", "remedy: " + remedy});
        if (fatal) ++problems;
    }

    bool has_capability(unsigned capability) const {
        const std::string mask = field(read("/proc/self/status"), "CapEff");
        return (whole_number(mask, 16).value_or(0) >> capability & 1) != 0;
    }
};

void check_runtime_folder(Examination& exam);
// If no transport was asked about, the running links decide `for_iwarp`.
void check_links(Examination& exam);
void check_limits(Examination& exam);
void check_cores(Examination& exam);
void check_mapped_path(Examination& exam);
void check_copied_path(Examination& exam);
void check_hugepages(Examination& exam);
void check_interfaces(Examination& exam);
void check_tcp(Examination& exam);
void check_pci(Examination& exam);
// This one runs the command, and the others change nothing.
void check_command(Examination& exam, const std::vector<std::string>& command, View view);

}  // namespace uroce::cli
