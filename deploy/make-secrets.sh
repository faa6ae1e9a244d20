#!/bin/sh
# Writes a random secret into each file named, unless it holds one already. Owner and group may read it.
set -eu
umask 027
for file in "$@"; do
    [ -s "$file" ] || od -An -N24 -tx1 /dev/urandom | tr -d ' \n' >"$file"
done
