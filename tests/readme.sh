#!/bin/sh
# The README's program compiles without a warning and prints what its comment says.
# shellcheck disable=SC2086,SC2154 # flags are lists of words; the environment holds the rest
set -eu

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# shellcheck disable=SC2016 # these backticks are Markdown's
sed -n '/^```c$/,/^```$/{/^```/!p}' "$srcdir/README.md" >"$work/readme.c"
$CC -std=c11 -Wall -Wextra -Wpedantic -Werror $CFLAGS -I"$srcdir/include" -c -o "$work/readme.o" "$work/readme.c"
./libtool --quiet --tag=CC --mode=link $CC $CFLAGS $LDFLAGS -static -o "$work/readme" "$work/readme.o" libgpucore.la
[ "$("$work/readme")" = 1 ]
