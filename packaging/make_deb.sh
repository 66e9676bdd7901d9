#!/usr/bin/env bash
# Makes a .deb of a finished build, and prints its path. It needs no root.
# Usage: make_deb.sh BUILD_FOLDER OUTPUT_FOLDER [FLAG OF dpkg-deb]...
set -euo pipefail
umask 022

here=$(dirname "$(readlink -f "$0")")
build=$(readlink -f "$1")
output=$(readlink -f "$2")
shift 2

# dpkg's tools expect this layout.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
root=$work/debian/uroce
docs=$root/usr/share/doc/uroce
mkdir -p "$root/DEBIAN" "$root/etc/uroce"
cp "$here/debian/control" debian/
version=$("$build/bin/uroce" --version | cut -d ' ' -f 2)

install_files() {
    DESTDIR=$root cmake --install "$build" --prefix /usr --strip >/dev/null
    # Debian 12 keeps units in /lib, and wants links within /usr to be relative.
    mkdir "$root/lib"
    mv "$root/usr/lib/systemd" "$root/lib/"
    local link=$root/usr/lib/uroce/libibverbs-real.so.1 real
    real=$(readlink "$link")
    ln -sfr "$root$(readlink -f "${real%/*}")/${real##*/}" "$link"
    gzip -9n "$root"/usr/share/man/man1/*
    install -m 755 "$here"/debian/{postinst,prerm,postrm} "$root/DEBIAN"
}

write_changelog() {
    printf 'uroce (%s) unstable; urgency=medium\n\n  * Version %s.\n\n -- %s  %s\n' \
        "$version" "$version" "$(sed -n 's/^Maintainer: //p' debian/control)" \
        "$(date -Ru -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" >debian/changelog
    gzip -9n <debian/changelog >"$docs/changelog.gz"
}

# Libraries that are only headers become part of the programs, so their notices come along.
write_copyright() {
    local package
    mv "$docs/LICENSE" "$docs/copyright"
    ln -s copyright "$docs/LICENSE"
    for package in libcli11-dev nlohmann-json3-dev; do
        printf '\n\nThe programs contain code from %s:\n\n' "$package"
        cat "/usr/share/doc/$package/copyright"
    done >>"$docs/copyright"
}

# There is no shlibs file and no ldconfig trigger: nothing else may take our libibverbs.so.1.
write_control() {
    local mpi=$root/usr/lib/uroce/uroce-lab-mpi.so optional=() abi
    if [[ -e $mpi ]]; then optional=(-dSuggests "$mpi"); fi
    dpkg-shlibdeps --warnings=0 "$root"/usr/bin/* \
        "$root"/usr/lib/uroce/{checked_exchange,liburoce.so} "${optional[@]}"
    abi=$(objdump -p "$root/usr/bin/uroced" | sed -n 's/.*NEEDED *librte_eal\.so\.//p')
    dpkg-gencontrol -P"$root" -Vdpdk:ABI="$abi"
    (cd "$root" && find lib usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
}

install_files
write_changelog
write_copyright
write_control
deb=$output/uroce_${version}_$(dpkg --print-architecture).deb
dpkg-deb --root-owner-group "$@" --build "$root" "$deb" >/dev/null
echo "$deb"
