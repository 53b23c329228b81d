#!/bin/sh
# 1, 2, 3 and 7 ranks must give the same bytes.
set -eu
[ -n "${MPIRUN:-}" ] || {
    echo "skipped: configure found no mpirun"
    exit 77
}
# shellcheck source=tests/mpi/loopback.sh
. "${srcdir:?}/tests/mpi/loopback.sh"

alone=$(on_ranks 1 tests/mpi/ranks)
[ "$(echo "$alone" | grep -c '^47434143')" = 7 ]
for count in 2 3 7; do
    together=$(on_ranks $count tests/mpi/ranks)
    [ "$together" = "$alone" ] || {
        echo "$count ranks give other bytes than one"
        exit 1
    }
done
