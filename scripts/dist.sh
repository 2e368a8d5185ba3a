#!/usr/bin/env bash
# Packs the release binary, with the licences, the manual and shell completions, into target/dist/.

# An archive is for other machines, so this one's GPU says nothing. Metal is part of every build for Apple silicon.
GPU=${GPU:-cpu}
# shellcheck source=scripts/build.sh
source "$(dirname "$0")/build.sh"

binary=target/release/railmask
[[ $OSTYPE != msys && $OSTYPE != cygwin ]] || binary=$binary.exe
name=railmask-$("$binary" --version | cut -d' ' -f2)-$(rustc --print host-tuple)${FEATURES:+-$FEATURES}
folder=target/dist/$name
rm -rf "$folder"
mkdir -p "$folder/completions"
cp -R "$binary" README.md LICENSE-APACHE LICENSE-MIT docs examples "$folder"
# Each shell looks for a name of its own.
for pair in bash:railmask.bash zsh:_railmask fish:railmask.fish powershell:railmask.ps1; do
    "$binary" completions "${pair%:*}" >"$folder/completions/${pair#*:}"
done
tar -czf "$folder.tar.gz" -C target/dist "$name"
say "wrote $folder.tar.gz"
