#!/bin/bash
# make-deb.sh BUILD: packs a built tree as BUILD/dunlin_VERSION_ARCHITECTURE.deb.
# It installs under /opt/dunlin, and its commands in /usr/bin end in ".dunlin", as those of Debian's MPIs do.
set -euo pipefail
umask 022
build=$(realpath "$1")
version=$("$build/bin/dunlin" --version | cut -d' ' -f2)
architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
root=$work/debian/dunlin
prefix=/opt/dunlin

packaging=$(dirname "$0")
DESTDIR=$root cmake --install "$build" --prefix $prefix >/dev/null
"$packaging/add-links.sh" "$root" $prefix /usr
mkdir -p "$root/usr/share/modules/modulefiles/dunlin" "$root/DEBIAN"
ln -s "$prefix/share/modulefiles/dunlin/$version" "$root/usr/share/modules/modulefiles/dunlin/"
cp "$build/share/doc/dunlin/LICENSE" "$root/usr/share/doc/dunlin/copyright"
install -m 755 "$packaging"/{postinst,prerm} "$root/DEBIAN"

cd "$work"
echo "Source: dunlin" >debian/control
mapfile -t binaries < <(find "$root$prefix" -type f \( -name '*.so*' -o -name mpirun -o -name 'dunlin*' -perm -u+x \) ! -path '*/share/*')
strip --strip-debug "${binaries[@]}"
# The bookmark is an empty library, which dpkg-shlibdeps would warn of.
mapfile -t linked < <(printf '%s\n' "${binaries[@]}" | grep -v /libdunlin_bookmark)
depends=$(dpkg-shlibdeps -O --warnings=0 --ignore-missing-info -l"$root$prefix/lib" -l"$root$prefix/lib/dunlin" "${linked[@]}")
cat >"$root/DEBIAN/control" <<CONTROL
Package: dunlin
Version: $version
Architecture: $architecture
Maintainer: The Dunlin authors
Section: devel
Priority: optional
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: ${depends#shlibs:Depends=}
Recommends: gcc, libc6-dev, openssh-client, libdw1
Suggests: g++, gfortran, libucx0, libfabric1, libpmix2, environment-modules
Description: MPI 5.0 library and launcher
 Dunlin runs programs that were built for Open MPI, MPICH or the standard ABI,
 from the command lines and hostfiles that their users already have.
 .
 Run mpirun.dunlin and mpicc.dunlin, or put $prefix/bin first on PATH.
CONTROL
dpkg-deb --root-owner-group -Zgzip --build "$root" "$build/dunlin_${version}_$architecture.deb"
