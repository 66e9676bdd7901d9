// From a file to Values. Only this file includes toml++, which is slow to compile.
#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>

#include "common/os/files.hpp"
#include "common/toml_file/value.hpp"

namespace uroce::toml_file {
namespace {

constexpr std::size_t max_key_dots = 1000;

// The first word of a line, which is probably meant as a key.
std::string_view key_on_line(std::string_view text, std::size_t line) {
    for (; line > 1; --line) text.remove_prefix(std::min(text.size() - 1, text.find('\n')) + 1);
    text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t=:")));
    const bool is_word = !text.empty() && std::isalpha(static_cast<unsigned char>(text[0])) != 0;
    return is_word ? text.substr(0, text.find_first_of(" \t\r\n=:")) : "";
}

// TOML refuses a lone CR, and the no-break spaces of text that was copied from a web page.
std::string with_plain_spacing(std::string_view text) {
    constexpr std::string_view no_break_space = "\xc2\xa0";
    std::string plain;
    for (char open_quote = 0; !text.empty(); text.remove_prefix(1)) {
        char c = text.front();
        if (c == '\r' && !text.starts_with("\r\n")) c = '\n';
        if (c == '\n' || c == open_quote) {
            open_quote = 0;
        } else if (open_quote == 0 && (c == '"' || c == '\'')) {
            open_quote = c;
        } else if (open_quote == 0 && text.starts_with(no_break_space)) {
            text.remove_prefix(no_break_space.size() - 1);
            c = ' ';
        }
        plain += c;
    }
    return plain;
}

// toml++ limits the nesting of values, but a dotted key can nest tables until the stack overflows.
void refuse_deep_keys(std::string_view text, const std::string& file_name) {
    std::size_t line = 1, dots = 0;
    for (const char c : text) {
        if (c == '\n') ++line;
        if (c == '\n' || c == ',') dots = 0;
        if (c != '.' || ++dots <= max_key_dots) continue;
        throw Mistake(fmt::format("{}:{}: over {} dots are more than a key may have", file_name,
                                  line, max_key_dots));
    }
}

}  // namespace

class Parser {
public:
    explicit Parser(const std::string& file_name) : file_name_(file_name) {}

    std::string origin(const toml::source_region& source) const {
        return file_name_ + ':' + std::to_string(std::max<std::size_t>(source.begin.line, 1));
    }

    Value convert(std::string_view key, const toml::node& node) const {
        Value value;
        value.key_ = key;
        value.origin_ = origin(node.source());
        if (const toml::table* table = node.as_table()) {
            add_entries(value, *table);
        } else if (const toml::array* list = node.as_array()) {
            value.kind_ = Value::Kind::list;
            for (const toml::node& item : *list) value.children_.push_back(convert(key, item));
        } else {
            std::tie(value.kind_, value.text_) = scalar(node);
        }
        return value;
    }

private:
    void add_entries(Value& value, const toml::table& table) const {
        std::vector<std::pair<const toml::key*, const toml::node*>> entries;
        for (const auto& [key, node] : table) entries.emplace_back(&key, &node);
        std::sort(entries.begin(), entries.end(), [](const auto& a, const auto& b) {
            return a.first->source().begin < b.first->source().begin;
        });
        for (const auto& [key, node] : entries) {
            value.children_.push_back(convert(key->str(), *node));
        }
    }

    static std::pair<Value::Kind, std::string> scalar(const toml::node& node) {
        using Kind = Value::Kind;
        if (const auto* text = node.as_string()) return {Kind::text, text->get()};
        if (const auto* whole = node.as_integer()) {
            return {Kind::integer, std::to_string(whole->get())};
        }
        if (const auto* real = node.as_floating_point()) {
            return {Kind::real, fmt::format("{}", real->get())};
        }
        if (const auto* flag = node.as_boolean()) {
            return {Kind::boolean, flag->get() ? "true" : "false"};
        }
        return {Kind::date, ""};
    }

    const std::string& file_name_;
};

Value parse(std::string_view text, const std::string& file_name, const Advice& advice) {
    if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) {
        throw Mistake(file_name + ":1: the file is in UTF-16; save it as UTF-8");
    }
    const auto then = [](const std::string& more) { return more.empty() ? "" : "; " + more; };
    const std::string plain = with_plain_spacing(text);
    if (plain.find_first_not_of(" \t\r\n") == std::string::npos) {
        throw Mistake(file_name + " is empty" + then(advice.when_empty));
    }
    refuse_deep_keys(plain, file_name);
    const Parser parser(file_name);
    try {
        return parser.convert("", toml::parse(plain));
    } catch (const toml::parse_error& error) {
        const std::string_view key = key_on_line(plain, error.source().begin.line);
        std::string hint;
        if (!key.empty()) {
            hint = advice.about_key ? advice.about_key(key)
                                    : "write `key = value`, with text and units in quotes";
        }
        throw Mistake(parser.origin(error.source()) + ": this is not TOML (" +
                      std::string(error.description()) + ')' + then(hint));
    }
}

Value load(const std::string& path, const Advice& advice) {
    return parse(read_file(path), path, advice);
}

}  // namespace uroce::toml_file
