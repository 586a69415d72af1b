#!/bin/bash
# check-ports.sh BUILD clang|aarch64|rhel8: builds that port in BUILD-PORT, and tests it.
set -euo pipefail
build=$(realpath -m "$1")
root=$build-aarch64/root

# Debian's arm64 libraries go into a folder of our own, so the system gains no second architecture.
unpack_libraries() {
    local state=$build-aarch64/apt wanted package
    local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
        -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o APT::Sandbox::User="$(id -un)")
    mapfile -t wanted < <(grep ^build "$(dirname "$0")/packages.txt" | grep -o 'lib[a-z0-9]*-dev')
    mkdir -p "$state/lists/partial" "$state/archives/partial"
    touch "$state/status"
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "${wanted[@]}"
    for package in "$state"/archives/lib*.deb; do
        dpkg-deb -x "$package" "$state/root"
    done
    mv "$state/root" "$root"
}

conda_environment() { # the folder, and its packages
    [[ -d $1/conda-meta ]] || micromamba create -qy -p "$1" -c conda-forge "${@:2}"
}

case $2 in
clang)
    CC=clang CXX=clang++ FC=flang-new-19 make BUILD="$build-clang" CMAKE_FLAGS=-DWERROR=ON all check \
        TESTS="tests/unit tests/mpi/messages.c tests/fortran -k 'unit or host or (fortran and not compiler_flags)'"
    ;;
aarch64)
    [[ -d $root ]] || unpack_libraries
    export PKG_CONFIG_LIBDIR=$root/usr/lib/aarch64-linux-gnu/pkgconfig PKG_CONFIG_SYSROOT_DIR=$root
    CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ make BUILD="$build-aarch64" all check \
        CMAKE_FLAGS="-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_SYSROOT='$root' \
            -DFORTRAN=OFF -DWERROR=ON" \
        TESTS="tests/unit --emulator='qemu-aarch64 -L $root'"
    ;;
rhel8)
    # RHEL 8's tools, and the libraries nearest to its own. conda-forge has no PMIx so old, so this build has none.
    tools=$build-rhel8/tools libraries=$build-rhel8/libraries
    conda_environment "$tools" {gcc,gfortran}_impl_linux-64=8 sysroot_linux-64=2.28 python=3.6 cmake=3.20
    conda_environment "$libraries" libhwloc=2.4 libevent=2.1.8 jansson=2.14 libsodium=1.0.18 elfutils=0.186 \
        ucx=1.12 libfabric=1.15
    compilers=$tools/bin/x86_64-conda-linux-gnu
    CC=$compilers-gcc FC=$compilers-gfortran PKG_CONFIG_LIBDIR=$libraries/lib/pkgconfig \
        "$tools/bin/cmake" -B "$build-rhel8" -G Ninja --log-level=NOTICE -DCMAKE_PREFIX_PATH="$libraries" \
        -DPython3_EXECUTABLE="$tools/bin/python3" -DWRAPPER_CC="$compilers-gcc" \
        -DWITH_UCX=ON -DWITH_LIBFABRIC=ON -DWITH_PMIX=OFF
    make BUILD="$build-rhel8" all check TESTS="tests/mpi/messages.c -k 'host or ucx or ofi'"
    heat=$build-rhel8/heat mpirun=("$build-rhel8/bin/mpirun" -n 2 --oversubscribe)
    for example in "mpicc examples/heat.c -lm" "mpifort examples/heat.f90"; do
        # shellcheck disable=SC2086
        "$build-rhel8"/bin/$example -o "$heat"
        "${mpirun[@]}" "$heat" 50 100
    done

    # A program for Open MPI, with no runpath, finds Dunlin through the loader hook under glibc 2.28 itself.
    glibc=$tools/x86_64-conda-linux-gnu/sysroot/lib64 openmpi=$build-rhel8/lib/dunlin/openmpi
    "$compilers-gcc" examples/heat.c -o "$heat-openmpi" -I"$openmpi/include" -L"$openmpi/lib" -lmpi -lm \
        -Wl,--allow-shlib-undefined,--dynamic-linker="$glibc/ld-linux-x86-64.so.2"
    "${mpirun[@]}" -x LD_LIBRARY_PATH="$glibc" "$heat-openmpi" 50 100

    # A build without the network libraries says so when a job asks for one.
    "$tools/bin/cmake" -B "$build-rhel8" --log-level=NOTICE -DWITH_UCX=OFF -DWITH_LIBFABRIC=OFF
    make BUILD="$build-rhel8"
    "${mpirun[@]}" "$heat" 50 100
    for choice in "pml ucx" "mtl ofi"; do
        # shellcheck disable=SC2086
        ("${mpirun[@]}" --mca shared_memory 0 --mca $choice "$heat" 2>&1 || true) |
            grep "was built without"
    done
    ;;
*) exit 2 ;;
esac
