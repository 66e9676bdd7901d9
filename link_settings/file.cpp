// A link's configuration file.
#include "common/base/text.hpp"
#include "common/toml_file/value.hpp"
#include "link_settings/table.hpp"

namespace uroce {
namespace {

using toml_file::Value;

// The one key that is for `uroce link add` alone, and never reaches uroced.
const Setting& foreground_key() {
    static const Setting key{.name = "foreground", .example = "true"};
    return key;
}

const Setting& nearest_key(std::string_view typed) {
    toml_file::Words names{foreground_key().name};
    for (const Setting& key : setting_table()) names.emplace_back(key.name);
    const std::size_t index = toml_file::nearest(typed, names);
    return index == 0 ? foreground_key() : setting_table()[index - 1];
}

std::string example_of(const Setting& key) {
    return std::string("`") + key.name + " = " + key.example + '`';
}

std::string nearest_key_hint(std::string_view typed) {
    const Setting& key = nearest_key(typed);
    return std::string("the nearest valid key is ") + key.name + ", as in " + example_of(key);
}

const Setting& key_of(const Value& entry) {
    const Setting& key = nearest_key(entry.key());
    if (entry.key() == key.name) return key;
    const std::string shown = toml_file::shortened(entry.key());
    if (!entry.items().empty() && entry.items().front().kind() == Value::Kind::table) {
        entry.refuse("a file describes one link and has no sections; remove [" + shown +
                     "], and put its keys at the top");
    }
    if (shown == "name") entry.refuse("the name is not a key; give it as `uroce link add NAME`");
    entry.refuse("unknown key " + shown + "; " + nearest_key_hint(shown));
}

[[noreturn]] void refuse_value(const Setting& key, const Value& value) {
    value.refuse(std::string(key.name) + " cannot have this value; write it as in " +
                 example_of(key));
}

std::string text_of(const Setting& key, const Value& value) {
    const bool numeric = key.kind == ValueKind::number || key.kind == ValueKind::numbers;
    if (numeric && value.kind() == Value::Kind::integer)
        return std::to_string(value.integer(INT64_MIN, INT64_MAX));
    const std::string text = value.kind() == Value::Kind::text ? value.text() : "";
    if (text.empty() || text != printable(text)) refuse_value(key, value);
    return key.kind == ValueKind::path ? value.path() : text;
}

// Spells an entry's values as its flag would.
std::vector<GivenValue> values_of(const Setting& key, const Value& entry) {
    std::vector<GivenValue> values;
    if (key.kind == ValueKind::texts) {
        for (const Value& item : entry.items())
            values.push_back({key.name, text_of(key, item), item.origin()});
    } else if (key.kind == ValueKind::numbers) {
        std::vector<std::string> items;
        for (const Value& item : entry.items()) items.push_back(text_of(key, item));
        if (!items.empty()) values.push_back({key.name, comma_separated(items), entry.origin()});
    } else {
        values.push_back({key.name, text_of(key, entry), entry.origin()});
    }
    return values;
}

// A flag overrides its own key. A port's flag also overrides the keys that belong to one other
// kind of port.
bool is_overridden(const Setting& key, const LinkRequest& flags) {
    return flags.find(key.name) != nullptr ||
           std::ranges::any_of(setting_table(), [&](const Setting& port) {
               return port.chooses_port() && flags.find(port.name) != nullptr &&
                      key.ports.kinds.size() == 1 && key.ports.kinds != port.ports.kinds;
           });
}

}  // namespace

bool add_file_settings(const std::string& path, LinkRequest& request) {
    const Value file =
        toml_file::load(path, {"for a loopback link, leave out --config", nearest_key_hint});
    const LinkRequest flags = request;
    bool foreground = false;
    const char* port = nullptr;
    for (const Value& entry : file.entries()) {
        const Setting& key = key_of(entry);
        if (&key == &foreground_key()) {
            if (entry.kind() != Value::Kind::boolean) refuse_value(key, entry);
            foreground = entry.boolean();
            continue;
        }
        if (key.chooses_port() && port != nullptr)
            entry.refuse(std::string("a link has one port; remove ") + port + " or " + key.name);
        if (key.chooses_port()) port = key.name;
        for (const GivenValue& value : values_of(key, entry)) {
            if (!is_overridden(key, flags)) request.values.push_back(value);
        }
    }
    return foreground;
}

}  // namespace uroce
