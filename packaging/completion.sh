# Completion of uroce, for the bash-completion package.
# shellcheck shell=bash

# Sets the caller's subcommands, argument and flags to those of command $1. The cases are made from
# `--help` when uroce is built.
_uroce_grammar() {
    case $1 in
    # @CASES@
    esac
}

# The shell would expand the words of `compgen -W`, and these may be anybody's names.
_uroce_offer() {
    local word
    for word in "$@"; do
        if [[ $word == "$cur"* ]]; then COMPREPLY+=("$word"); fi
    done
}

_uroce_offer_kind() {
    local names=()
    case $1 in
    file) _filedir ;;
    folder) _filedir -d ;;
    interface) mapfile -t names < <(command ls /sys/class/net 2>/dev/null) ;;
    pci) mapfile -t names < <(command ls /sys/bus/pci/devices 2>/dev/null) ;;
    link) mapfile -t names < <("${words[0]}" link show 2>/dev/null | sed '1d; s/ .*//') ;;
    one-of\ *) read -ra names <<<"${1#one-of }" ;;
    esac
    _uroce_offer "${names[@]}"
    __ltrim_colon_completions "$cur"
}

# Completes the command that starts at word $1. Bash has more words, since it splits at = and :.
_uroce_offer_command() {
    local offset=0 skipped='' wanted
    printf -v wanted %s "${words[@]:0:$1}"
    while ((${#skipped} < ${#wanted} && offset < COMP_CWORD)); do
        skipped+=${COMP_WORDS[offset++]}
    done
    _command_offset "$offset"
}

_uroce() {
    # shellcheck disable=SC2034  # _init_completion sets them all
    local cur prev words cword split
    _init_completion -s -n : || return

    local path=uroce subcommands argument at word
    local -A flags
    _uroce_grammar "$path"
    for ((at = 1; at < cword; at++)); do
        word=${words[at]}
        if [[ $argument == command && $word == -- ]]; then
            _uroce_offer_command $((at + 1))
            return
        elif [[ $word == -* ]]; then
            if [[ ${flags[$word]-} ]]; then ((++at)); fi
        elif [[ $argument == command ]]; then
            _uroce_offer_command "$at"
            return
        elif [[ $word && " $subcommands " == *" $word "* ]]; then
            path+=" $word"
            _uroce_grammar "$path"
        elif [[ $argument == link ]]; then
            argument=
        fi
    done

    if [[ $prev == -* && ${flags[$prev]-} ]]; then
        _uroce_offer_kind "${flags[$prev]}"
    elif [[ $cur == -* || ! $subcommands$argument ]]; then
        _uroce_offer "${!flags[@]}"
    elif [[ $argument == command ]]; then
        _uroce_offer_command "$cword"
    elif [[ $subcommands ]]; then
        _uroce_offer_kind "one-of $subcommands"
    else
        _uroce_offer_kind "$argument"
    fi
}

complete -F _uroce uroce
