#!/bin/sh
# Runs the example whole, killed and resumed, on three ranks, and on what it must refuse.
set -eux
# shellcheck source=tests/mpi/loopback.sh
. "${srcdir:?}/tests/mpi/loopback.sh"

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
data=$folder/data
program=examples/file_statistics

# refuses PATTERN FILE HIGH
refuses() {
    "$program" "$2" 0 "$3" "$folder/progress" 2>"$folder/error" && exit 1
    grep -- "$1" "$folder/error"
}

# Text read as floats gives small numbers of many sizes: 3,000,000 records.
seq 1000000 3999999 >"$data"
"$program" "$data" 0 1e-4 "$folder/progress" >"$folder/whole" 2>"$folder/log"
grep '^count  3000000$' "$folder/whole"
grep '100.0%' "$folder/log"
[ ! -e "$folder/progress.0" ]

# The progress line goes to a full pipe, which holds the program after its first checkpoint.
mkfifo "$folder/pipe"
exec 3<>"$folder/pipe"
dd if=/dev/zero of="$folder/pipe" bs=4096 oflag=nonblock 2>/dev/null || true
"$program" "$data" 0 1e-4 "$folder/progress" 2>&3 &
for _ in $(seq 600); do
    [ ! -e "$folder/progress.0" ] || break
    sleep 0.1
done
kill -9 $!
wait $! || true

refuses 'is of a run from 0 to 0.0001' "$data" 1
cp -p "$folder/progress.0" "$folder/kept"
"$program" "$data" 0 1e-4 "$folder/progress" >"$folder/resumed" 2>"$folder/log"
grep 'resuming after 2097152 records' "$folder/log"
cmp "$folder/whole" "$folder/resumed"

if [ -n "${MPIRUN:-}" ]; then
    on_ranks 3 "$program" "$data" 0 1e-4 "$folder/progress" >"$folder/ranks"
    cmp "$folder/whole" "$folder/ranks"
else
    echo "skipped: the run under mpirun"
fi

head -c 100 "$folder/kept" >"$folder/progress.0"
refuses 'is damaged' "$data" 1e-4
cp "$folder/kept" "$folder/progress.0"
echo 4000000 >>"$data"
refuses 'has changed since the checkpoint' "$data" 1e-4
echo >>"$data"
refuses 'not a whole number of 8-byte records' "$data" 1e-4
: >"$data"
refuses 'is empty' "$data" 1e-4
refuses 'cannot open' "$folder/missing" 1e-4
refuses 'not a regular file' "$folder" 1e-4
