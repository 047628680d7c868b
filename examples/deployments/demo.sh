#!/bin/sh
# Takes demo.yaml through its life in a temporary directory, which is then removed. The argument is provhost's full path.
set -eu
provhost=${1:-provhost}
directory=$(mktemp -d)
trap 'rm -rf "$directory"' EXIT
trap 'exit 1' HUP INT TERM
cp "$(dirname "$0")/demo.yaml" "$directory"
cd "$directory"

run() {
    printf '\n$ provhost %s --state state.db\n' "$*"
    "$provhost" "$@" --state state.db --text
}

run apply demo.yaml --yes
printf '\n$ echo defaced > index.html\n'
echo defaced > index.html
run apply demo.yaml --yes
run show
run destroy --yes
