#!/bin/bash
# install-packages.sh GROUP...: installs whichever packages of those groups in packages.txt are missing.
set -euo pipefail

read -ra wanted <<<"$(awk -v groups=" $* " 'index(groups, " " $1 " ") { $1 = ""; printf "%s", $0 }' "$(dirname "$0")/packages.txt")"
if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so nothing was installed. The packages there are: ${wanted[*]}" >&2
    exit 0
fi

installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n')
missing=()
for package in "${wanted[@]}"; do
    grep -qxF "installed $package" <<<"$installed" || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "Installing ${missing[*]}"
apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600 -o Dpkg::Use-Pty=0)
((EUID == 0)) || apt=(sudo "${apt[@]}")
"${apt[@]}" update
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" >/dev/null
