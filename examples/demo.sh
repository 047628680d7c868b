#!/bin/sh
# A file's whole life, through the built-in provider running as a child process. `make demo` runs this.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
cd "$folder"

show() {
    printf '\n$ %s\n' "$*"
    "$@"
}

show provhost create fs:index:File path=hello.txt content=Hello --state hello.json
show provhost diff content=Goodbye --state hello.json
show provhost update --secret content=hunter2 --state hello.json
show provhost invoke fs:index:list path=. --stream
show provhost delete --state hello.json
