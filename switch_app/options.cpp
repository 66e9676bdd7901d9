#include "switch_app/options.hpp"

#include <fmt/core.h>

#include <filesystem>
#include <iomanip>
#include <sstream>

#include "common/os/flags.hpp"
#include "common/toml_file/units.hpp"

namespace uroce::switch_app {

const char* const usage_text =
    R"(Join links with a switch that has PFC and ECN
Usage: uroce switch [OPTIONS]

Ports, two or more, in any mix:
  --cable PATH          A cable to the link that names the same PATH
  --vdev SPEC           A DPDK virtual device
  --pci BDF             A NIC that DPDK owns

Settings, for all ports:
  --config FILE         TOML keys, which flags override
  --rate RATE           The link rate, as in 500Mb/s; by default 1Gb/s
  --pfc LIST            The lossless priorities, by default 3,4; or global, or off
  --ecn KMIN,KMAX,PMAX  The marking curve, by default 150KB,1.43MB,100%; or off
  --set KEY=VALUE       Any other key, in TOML, as in --set 'pfc.xoff="100 KB"'

Running:
  --duration TIME       Stop after this long, as in 30s
  --json                Print each report as a line of JSON
  --check               Print the ports' settings, and start nothing
  -h,--help             Print this help message and exit

It prints its counters on SIGUSR1, and when it stops.
)";

namespace {

using toml_file::Value;

constexpr std::size_t max_ports = 64;
constexpr double default_rate = 1e9;
constexpr std::uint32_t default_mtu = 4200;
// What a cable's slots and a DPDK device's buffers hold.
constexpr std::uint32_t cable_mtu = wire::max_overhead_bytes + wire::max_path_mtu;
constexpr std::uint32_t device_mtu = sim::max_switch_mtu - wire::ethernet_bytes - wire::vlan_bytes;

constexpr std::array<std::pair<std::string_view, PortKind>, 3> port_kinds{
    {{"cable", PortKind::cable}, {"vdev", PortKind::vdev}, {"pci", PortKind::pci}}};

struct Flag {
    std::string name;
    std::string value;
};

// Returns the flags that take values. Their order numbers the ports, and the last of a key wins.
std::vector<Flag> read_flags(int argc, char** argv, SwitchOptions& options) {
    std::vector<Flag> flags;
    CLI::App app;
    app.set_help_flag();
    app.add_flag("-h,--help", options.help);
    app.add_flag("--json", options.json);
    app.add_flag("--check", options.check);
    for (const std::string name :
         {"cable", "vdev", "pci", "config", "rate", "pfc", "ecn", "set", "duration"}) {
        app.add_option("--" + name)->trigger_on_parse()->each([&flags, name](std::string value) {
            flags.push_back({name, std::move(value)});
        });
    }
    const std::vector<std::string> words = parse_flags(app, argc, argv);
    if (!words.empty()) throw UsageError("unexpected argument " + words.front());
    return flags;
}

// The items between commas, as TOML's texts.
std::vector<std::string> quoted_items(const std::string& text) {
    std::vector<std::string> items = items_of(text);
    for (std::string& item : items) item = (std::ostringstream() << std::quoted(item)).str();
    return items;
}

// A flag is a short way to write keys, so that both are checked in one place.
std::string keys_for(const Flag& flag) {
    const std::vector<std::string> items = quoted_items(flag.value);
    if (flag.name == "set") return flag.value;
    if (flag.name == "rate") {
        if (items.size() != 1) throw UsageError("--rate takes one rate, as in 2.5Gb/s");
        return "rate = " + items[0];
    }
    if (flag.name == "ecn") {
        if (flag.value == "off") return "ecn.enabled = false";
        if (items.size() != 3) throw UsageError("--ecn takes KMIN,KMAX,PMAX as in 5KB,200KB,1%");
        return fmt::format("ecn = {{enabled = true, kmin = {}, kmax = {}, pmax = {}}}", items[0],
                           items[1], items[2]);
    }
    if (flag.value == "off") return "pfc = {enabled = false, global = 'off'}";
    if (flag.value == "global") return "pfc.global = 'on'";
    std::string list;
    for (const std::string& item : items) list += item + ',';
    return "pfc = {global = 'off', priorities = [" + list + "]}";
}

void apply_keys(const Flag& flag, SwitchOptions& options) {
    const std::string name = "--" + flag.name;
    try {
        const Value keys = toml_file::parse(keys_for(flag), name);
        options.settings = sim::read_switch_settings(keys, {{"seed"}, {}}, options.settings);
        if (const Value* seed = keys.find("seed")) options.seed = seed->integer(0, INT64_MAX);
    } catch (const Mistake& mistake) {
        std::string text = mistake.what();
        if (text.starts_with(name + ":1:")) text.erase(name.size(), 2);
        throw Mistake(text);
    }
}

void attach(Attachment& attachment, PortKind kind, const std::string& argument) {
    PortSpec& device = attachment.device;
    device.kind = kind;
    device.argument = argument;
    if (kind == PortKind::cable) {
        device.argument = std::filesystem::weakly_canonical(std::filesystem::absolute(argument));
    } else {
        attachment.patient = true;
    }
}

bool is_unattached(const Attachment& attachment) {
    return attachment.device.kind == PortKind::loopback;
}

Attachment read_attachment(const Value& port) {
    Attachment attachment{.origin = port.origin() + ": "};
    for (const auto& [key, kind] : port_kinds) {
        const Value* value = port.find(key);
        if (value == nullptr) continue;
        if (!is_unattached(attachment)) value->refuse("a port has one of cable, vdev and pci");
        attach(attachment, kind, kind == PortKind::cable ? value->path() : value->name());
        attachment.origin = value->origin() + ": ";
    }
    if (const Value* devargs = port.find("devargs")) {
        if (attachment.device.kind != PortKind::pci) devargs->refuse("devargs works only with pci");
        attachment.device.devargs = devargs->name();
    }
    if (const Value* patient = port.find("patient")) attachment.patient |= patient->boolean();
    return attachment;
}

void read_file(const std::string& path, SwitchOptions& options) {
    const Value file = toml_file::load(path, {"for the default settings, leave out --config"});
    options.settings = sim::read_switch_settings(
        file, {{"seed"}, {"cable", "vdev", "pci", "devargs", "patient"}}, options.settings);
    if (const Value* seed = file.find("seed")) options.seed = seed->integer(0, INT64_MAX);
    if (const Value* ports = file.find("port")) {
        for (const Value& port : ports->items())
            options.attachments.push_back(read_attachment(port));
    }
}

// Flags fill the file's ports that have no attachment, and then add more.
void add_port(PortKind kind, const Flag& flag, std::vector<Attachment>& attachments) {
    if (flag.value.empty()) throw UsageError("--" + flag.name + " needs a value");
    const auto vacant = std::ranges::find_if(attachments, is_unattached);
    Attachment& attachment = vacant != attachments.end() ? *vacant : attachments.emplace_back();
    attachment.origin.clear();
    attach(attachment, kind, flag.value);
}

void complete_ports(SwitchOptions& options) {
    std::vector<sim::PortSettings>& ports = options.settings.ports;
    ports.resize(std::max(ports.size(), options.attachments.size()), options.settings.defaults);
    options.attachments.resize(ports.size());
    if (ports.size() < 2 || ports.size() > max_ports) {
        throw UsageError(
            fmt::format("a switch has 2 to {} ports, and this one has {}; give each "
                        "with --cable, --vdev or --pci",
                        max_ports, ports.size()));
    }
    for (std::size_t i = 0; i < ports.size(); ++i) {
        Attachment& attachment = options.attachments[i];
        PortSpec& device = attachment.device;
        if (is_unattached(attachment)) {
            throw Mistake(attachment.origin +
                          "a port needs the key or the flag cable, vdev or pci");
        }
        for (std::size_t earlier = 0; earlier < i; ++earlier) {
            if (options.attachments[earlier].device.argument != device.argument) continue;
            throw Mistake(attachment.origin + "two ports have " + device.argument);
        }
        if (ports[i].name.empty()) ports[i].name = std::to_string(i);
        ports[i].mtu =
            std::min(ports[i].mtu, device.kind == PortKind::cable ? cable_mtu : device_mtu);
        device.mtu = ports[i].mtu;
    }
}

Time read_duration(const std::string& text) {
    const std::optional<double> nanoseconds = toml_file::parse_nanoseconds(text);
    if (!nanoseconds || *nanoseconds > 1e18) {
        throw UsageError("--duration " + text + " is not a time; write it like 30s or 500ms");
    }
    return Time(static_cast<Time::rep>(*nanoseconds));
}

}  // namespace

SwitchOptions read_options(int argc, char** argv) {
    SwitchOptions options;
    const std::vector<Flag> flags = read_flags(argc, argv, options);
    if (options.help) return options;

    options.settings.defaults.bits_per_second = default_rate;
    options.settings.defaults.mtu = default_mtu;
    if (std::ranges::count(flags, "config", &Flag::name) > 1)
        throw UsageError("give --config once");
    if (const auto file = std::ranges::find(flags, "config", &Flag::name); file != flags.end()) {
        read_file(file->value, options);
    }
    for (const Flag& flag : flags) {
        const auto* port = std::ranges::find_if(
            port_kinds, [&](const auto& kind) { return kind.first == flag.name; });
        if (port != port_kinds.end()) {
            add_port(port->second, flag, options.attachments);
        } else if (flag.name == "duration") {
            options.duration = read_duration(flag.value);
        } else if (flag.name != "config") {
            apply_keys(flag, options);
        }
    }
    complete_ports(options);
    return options;
}

}  // namespace uroce::switch_app
