#!/bin/bash
# check-ports.sh BUILD clang|aarch64: builds that port in BUILD-clang or BUILD-aarch64, and tests it.
set -euo pipefail
build=$(realpath -m "$1")
root=$build-aarch64/root

# Debian's arm64 libraries go into a folder of our own, so the system gains no second architecture.
unpack_libraries() {
    local state=$build-aarch64/apt libraries package
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
        -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)")
    mapfile -t libraries < <(grep ^build "$(dirname "$0")/packages.txt" | grep -o 'lib[a-z0-9]*-dev')
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "${libraries[@]}"
    for package in "$state"/archives/lib*.deb; do
        dpkg-deb -x "$package" "$state/root"
    done
    mv "$state/root" "$root"
}

case $2 in
clang)
    CC=clang CXX=clang++ FC=flang-new-19 make BUILD="$build-clang" CMAKE_FLAGS=-DFORTRAN=ON all check \
        TESTS="tests/unit tests/mpi/messages.c tests/fortran -k 'unit or host or (fortran and not compiler_flags)'"
    ;;
aarch64)
    [[ -d $root ]] || unpack_libraries
    export PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig PKG_CONFIG_SYSROOT_DIR=$root
    CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ make BUILD="$build-aarch64" all check \
        CMAKE_FLAGS="-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT='$root' -DFORTRAN=OFF" \
        TESTS="tests/unit --emulator='qemu-aarch64 -L $root'"
    ;;
*) exit 2 ;;
esac
