#!/bin/sh
# Runs the demo on a real file, on small and empty ones, and on what it must refuse.
set -eu

folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT

# shows PATTERN: the last output has such a line.
shows() {
    grep -E -- "$1" "$folder/output" || {
        cat "$folder/output"
        echo "no line matches: $1"
        exit 1
    }
}

examples/demo >"$folder/output"
shows '^  00-0f +[1-9][0-9]* \|#+$'

# Five bytes of 255 repeat to 16777215 ones, and x + x * x doubles them.
printf '\377\377\377\377\377' >"$folder/odd"
examples/demo "$folder/odd" >"$folder/output"
shows '^  f0-ff +5 \|#{56}$'
shows 'exact sum.* 33554430 +bits 0x4bffffff$'

: >"$folder/empty"
examples/demo "$folder/empty" >"$folder/output"
shows 'exact sum.* 0 +bits 0x00000000$'

examples/demo "$folder/missing" >"$folder/output" 2>&1 && exit 1
shows 'cannot open .*missing'
examples/demo "$folder" >"$folder/output" 2>&1 && exit 1
shows 'not a regular file'
