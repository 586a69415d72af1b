#!/bin/bash
# add-links.sh DESTDIR PREFIX SYSTEM: links an installation into the folders that users search, such as those of /usr.
# Commands that other MPIs have too end in ".dunlin", so that no package conflicts with this one.
set -euo pipefail
prefix=$2 system=$1$3
cd "$1$prefix"

link() { # the file under the prefix, and its name under the system's folder
    mkdir -p "$(dirname "$system/$2")"
    ln -s "$prefix/$1" "$system/$2"
}

completions=share/bash-completion/completions
for file in bin/mpi* bin/osh* "$completions"/mpi*; do
    link "$file" "$file.dunlin"
done
for file in bin/dunlin "$completions/dunlin" share/doc/dunlin/examples; do
    link "$file" "$file"
done

# pkg-config works out the prefix from where it found the file, and does not follow the link.
for file in lib/pkgconfig/dunlin*.pc; do
    sed -i "s|^prefix=.*|prefix=$prefix|" "$file"
    link "$file" "share/${file#lib/}"
done

# Debian's alternatives for man pages have compressed files' names.
shopt -s nullglob
for file in share/man/man?/*; do
    name=${file%.?}
    [[ ${file##*/} == dunlin* ]] || name+=.dunlin
    mkdir -p "$system/${file%/*}"
    gzip -9n <"$file" >"$system/$name.${file##*.}.gz"
done
