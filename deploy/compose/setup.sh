#!/bin/sh
# Prepares the volumes, keeping any keys that are there. Usage: setup.sh SOURCE FILES KEYS SOCKETS SEALING
set -eu
umask 022

# A checkout's own files may be readable by their owner alone, or have Windows line ends.
for file in "$1"/*.toml "$1/traffic.sh"; do
    tr -d '\r' <"$file" >"$2/.draft"
    mv "$2/.draft" "$2/${file##*/}"
done
for name in admin app metrics worker; do
    [ -s "$3/$name" ] || od -An -N16 -tx1 /dev/urandom | tr -d " " >"$3/$name"
done
[ -s "$5/key" ] || od -An -N32 -tx1 /dev/urandom | tr -d " \n" >"$5/key"
# Redis and Ritmo run as different users.
chmod 1777 "$4"
