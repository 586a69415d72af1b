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

link() { # the file under the prefix, and its name under /usr
    mkdir -p "$(dirname "$root/usr/$2")"
    ln -s "$prefix/$1" "$root/usr/$2"
}

make -s -C "$(dirname "$0")/.." install BUILD="$build" DESTDIR="$root" PREFIX=$prefix
cd "$root$prefix"
for command in bin/mpi*; do
    link "$command" "$command.dunlin"
done
for file in bin/dunlin share/bash-completion/completions/dunlin share/man/man?/dunlin*; do
    [[ ! -e $file ]] || link "$file" "$file"
done
for command in mpirun mpiexec; do
    link share/bash-completion/completions/$command share/bash-completion/completions/$command.dunlin
done
for file in share/man/man1/mpi*.1; do
    [[ ! -e $file ]] || link "$file" "${file%.1}.dunlin.1"
done
for file in lib/pkgconfig/dunlin*.pc; do
    link "$file" "share/${file#lib/}"
done
link "share/modulefiles/dunlin/$version" "share/modules/modulefiles/dunlin/$version"
link share/doc/dunlin/examples share/doc/dunlin/examples
link share/doc/dunlin/LICENSE share/doc/dunlin/copyright
# pkg-config works out the prefix from where it found the file, and does not follow the link.
sed -i "s|^prefix=.*|prefix=$prefix|" lib/pkgconfig/*.pc

cd "$work"
mkdir "$root/DEBIAN"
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
