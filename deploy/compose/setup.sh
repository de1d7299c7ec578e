#!/bin/sh
# Prepares two volumes, keeping any keys that are there. Usage: setup.sh KEYS SOCKETS
set -eu

for name in admin app metrics worker; do
    [ -s "$1/$name" ] || od -An -N16 -tx1 /dev/urandom | tr -d " " >"$1/$name"
done
# Redis and Ritmo run as different users.
chmod 1777 "$2"
