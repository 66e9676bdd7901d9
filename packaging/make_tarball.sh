#!/usr/bin/env bash
# Makes a tarball of a finished build that runs from any folder, and prints its path. It needs no root.
# Usage: make_tarball.sh BUILD_FOLDER OUTPUT_FOLDER
set -euo pipefail
shopt -s inherit_errexit
umask 022

build=$(readlink -f "$1")
output=$(readlink -f "$2")

# Those that ports/dpdk/drivers.cpp knows, and Intel's 1 GbE. mlx5 is left out, since it must match
# the machine's rdma-core, and so is pcap, which would bring D-Bus and systemd.
drivers=(mempool_ring net_{af_packet,af_xdp,memif,ring,tap,vhost,virtio}
    net_{bnxt,e1000,ena,gve,i40e,iavf,ice,ixgbe,netvsc})
# Every system has these, and an MPI library that the lab loads may need them newer than ours.
system_libraries='^(libc|libm|libgcc_s|libstdc\+\+)\.so'
header_only_packages=(libcli11-dev nlohmann-json3-dev)

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
name=uroce-$("$build/bin/uroce" --version | cut -d ' ' -f 2)-linux-$(uname -m)
root=$work/$name
# Not lib/uroce, where users' programs look for libraries.
bundle=$root/lib/uroce-bundled
licences=$root/share/doc/uroce/licences

needs() { patchelf --print-needed "$1" | grep -Fx "$2" >/dev/null; }

install_files() {
    # A component has its own manifest, so that of a real installation is left alone.
    cmake --install "$build" --prefix "$root" --strip --component Unspecified >/dev/null
    rm -r "$root/lib/systemd" # the unit holds the prefix
}

# DPDK refuses plug-ins below a folder that all may write to, such as /tmp. So they are linked.
link_drivers() {
    local program driver flags=()
    for driver in "${drivers[@]}"; do flags+=(--add-needed "librte_$driver.so.$dpdk_abi"); done
    for program in "$root"/bin/*; do
        if needs "$program" "$eal"; then patchelf "${flags[@]}" "$program"; fi
    done
}

# Prints the packages from which it has copied.
copy_libraries() {
    local soname path
    mkdir "$bundle"
    env -u LD_LIBRARY_PATH -u LD_PRELOAD ldd "$root"/bin/* | awk '$2 == "=>" { print $1, $3 }' |
        sort -u | grep -Ev "$system_libraries" | while read -r soname path; do
        if [[ $path != /* ]]; then
            echo "make_tarball.sh: $soname is not installed" >&2
            exit 1
        fi
        install -m 644 "$path" "$bundle/$soname"
        # Debian 12 lists some files under /lib, and others under /usr/lib.
        path=$(readlink -f "$path")
        dpkg-query --search "*${path#/usr}" | cut -d : -f 1
    done
}

# Under its own name, the EAL would also load the drivers of a DPDK that the machine has installed,
# and abort at the first that it has already. Under another, it takes itself to be linked statically.
rename_eal() {
    local file renamed=${eal/librte/liburoce}
    mv "$bundle/$eal" "$bundle/$renamed"
    patchelf --set-soname "$renamed" "$bundle/$renamed"
    for file in "$root"/bin/* "$bundle"/*; do
        if needs "$file" "$eal"; then patchelf --replace-needed "$eal" "$renamed" "$file"; fi
    done
}

# Unlike a RUNPATH, an RPATH serves the libraries' own needs too, and comes before LD_LIBRARY_PATH.
point_programs_at_bundle() {
    local program
    for program in "$root"/bin/*; do
        patchelf --force-rpath --set-rpath "\$ORIGIN/../lib/${bundle##*/}" "$program"
    done
}

copy_licences() {
    local package
    mkdir "$licences"
    for package in "$@"; do cp "/usr/share/doc/$package/copyright" "$licences/$package"; done
    cp -rL /usr/share/common-licenses "$licences/"
    {
        echo "These packages of $(sed -n 's/^PRETTY_NAME=//p' /etc/os-release) are bundled, in whole or in"
        echo "part. Each has its notices in this folder, and common-licenses has the texts that they cite."
        echo "Only DPDK's libraries are changed: the EAL has another name. To get a package's source:"
        echo
        dpkg-query --show -f '${Package;-28} apt-get source ${source:Package}=${source:Version}\n' "$@"
    } >"$licences/README"
}

install_files
eal=$(patchelf --print-needed "$root/bin/uroced" | grep '^librte_eal\.')
dpdk_abi=${eal#*.so.}
link_drivers
packages=$(copy_libraries | sort -u)
rename_eal
point_programs_at_bundle
# shellcheck disable=SC2086 # a package's name has no space
copy_licences $packages "${header_only_packages[@]}"
tar --create --gzip --owner=0 --group=0 --numeric-owner --sort=name --file "$output/$name.tar.gz" \
    --directory "$work" "$name"
echo "$output/$name.tar.gz"
