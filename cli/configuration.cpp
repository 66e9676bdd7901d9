#include "cli/configuration.hpp"

#include <algorithm>

#include "cli/table.hpp"
#include "common/toml_file/value.hpp"

namespace uroce::cli {
namespace {

using toml_file::Value;

// The one key that is not uroced's business.
constexpr LinkFlag foreground_key{.name = "foreground", .example = "true"};

const LinkFlag& nearest_key(std::string_view typed) {
    toml_file::Words names{foreground_key.name};
    for (const LinkFlag& key : link_flags) names.emplace_back(key.name);
    const std::size_t index = toml_file::nearest(typed, names);
    return index == 0 ? foreground_key : link_flags[index - 1];
}

std::string example_of(const LinkFlag& key) {
    return std::string("`") + key.name + " = " + key.example + '`';
}

std::string nearest_key_hint(std::string_view typed) {
    const LinkFlag& key = nearest_key(typed);
    return std::string("the nearest valid key is ") + key.name + ", as in " + example_of(key);
}

class File {
public:
    explicit File(const std::string& path) {
        const Value file =
            toml_file::load(path, {"for a loopback link, leave out --config", nearest_key_hint});
        for (const Value& entry : file.entries()) read_entry(entry);
    }

    const LinkSettings& settings() const { return settings_; }

private:
    void read_entry(const Value& value) {
        const LinkFlag& key = nearest_key(value.key());
        const std::string shown = toml_file::shortened(value.key());
        if (value.key() != key.name) {
            if (!value.items().empty() && value.items().front().kind() == Value::Kind::table) {
                value.refuse("a file describes one link and has no sections; remove [" + shown +
                             "], and put its keys at the top");
            }
            if (shown == "name") {
                value.refuse("the name is not a key; give it as `uroce link add NAME`");
            }
            value.refuse("unknown key " + shown + "; " + nearest_key_hint(shown));
        }
        if (&key != &foreground_key) return read_flag(key, value);
        if (value.kind() != Value::Kind::boolean) refuse_value(key, value);
        settings_.foreground = value.boolean();
    }

    void read_flag(const LinkFlag& key, const Value& value) {
        if (key.chooses_port()) {
            if (port_ != nullptr) {
                value.refuse(std::string("a link has one port; remove ") + port_->name + " or " +
                             key.name);
            }
            port_ = &key;
        }
        if (key.kind == ValueKind::texts) {
            for (const Value& item : value.items()) add(key, text_of(key, item), item);
        } else if (key.kind == ValueKind::numbers) {
            std::vector<std::string> items;
            for (const Value& item : value.items()) items.push_back(text_of(key, item));
            if (!items.empty()) add(key, comma_separated(items), value);
        } else {
            add(key, text_of(key, value), value);
        }
    }

    static std::string text_of(const LinkFlag& key, const Value& value) {
        const bool numeric = key.kind == ValueKind::number || key.kind == ValueKind::numbers;
        if (numeric && value.kind() == Value::Kind::integer) {
            return std::to_string(value.integer(INT64_MIN, INT64_MAX));
        }
        const std::string text = value.kind() == Value::Kind::text ? value.text() : "";
        if (text.empty() || text != printable(text)) refuse_value(key, value);
        return key.kind == ValueKind::path ? value.path() : text;
    }

    [[noreturn]] static void refuse_value(const LinkFlag& key, const Value& value) {
        value.refuse(std::string(key.name) + " cannot have this value; write it as in " +
                     example_of(key));
    }

    void add(const LinkFlag& key, std::string text, const Value& value) {
        settings_.values.push_back({key.name, std::move(text), value.origin()});
    }

    LinkSettings settings_;
    const LinkFlag* port_ = nullptr;
};

// A flag overrides its own key, and a port overrides the keys of other kinds of port.
bool is_overridden(const LinkFlag& key, const LinkSettings& flags) {
    return flags.find(key.name) != nullptr ||
           std::any_of(link_flags.begin(), link_flags.end(), [&](const LinkFlag& other) {
               return other.chooses_port() && flags.find(other.name) != nullptr &&
                      *key.port != '\0' && std::string_view(key.port) != other.name;
           });
}

// Where `words` stand in `text` as a whole, and not as the start of a longer value.
std::size_t find_whole(const std::string& text, const std::string& words) {
    for (std::size_t at = text.find(words); at != std::string::npos;
         at = text.find(words, at + 1)) {
        if (std::isalnum(static_cast<unsigned char>(text[at + words.size()])) == 0) return at;
    }
    return std::string::npos;
}

std::string blame(const Setting& setting, const std::string& complaint) {
    if (setting.origin.empty()) return complaint;
    return setting.origin + ": key " + setting.flag + ": " + complaint;
}

}  // namespace

void apply_configuration(const std::string& path, LinkSettings& settings) {
    const File file(path);
    const LinkSettings flags = settings;
    for (const Setting& setting : file.settings().values) {
        if (!is_overridden(nearest_key(setting.flag), flags)) settings.values.push_back(setting);
    }
    if (!settings.foreground) settings.foreground = file.settings().foreground;
}

std::string with_origin(const std::string& complaint, const LinkSettings& settings) {
    // A complaint gives its cause before its remedy, which may name other flags and values.
    const std::string cause = complaint.substr(0, complaint.find(';'));
    for (const Setting& setting : settings.values) {
        if (find_whole(complaint, "in place of --" + setting.flag) != std::string::npos) {
            return blame(setting, complaint);
        }
    }
    using Clue = std::string (*)(const Setting&);
    for (const Clue clue : std::initializer_list<Clue>{
             [](const Setting& setting) { return "--" + setting.flag + ' ' + setting.value; },
             [](const Setting& setting) { return "--" + setting.flag; },
             [](const Setting& setting) { return ' ' + setting.value; },
             [](const Setting& setting) { return ' ' + setting.flag; }}) {
        const auto position = [&](const Setting& each) { return find_whole(cause, clue(each)); };
        const auto first = std::ranges::min_element(settings.values, {}, position);
        if (first == settings.values.end() || position(*first) == std::string::npos) continue;
        return blame(*first, complaint);
    }
    return complaint;
}

}  // namespace uroce::cli
