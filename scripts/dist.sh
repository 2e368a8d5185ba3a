#!/usr/bin/env bash
# Packs the release binary, with the licences, the manual and shell completions, into target/dist/. A build for the CPU
# is packed as the wheel railmask-cli too.
# On Linux its back ends are libraries beside it, so that one archive runs with any processor, with or without a GPU.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"
source scripts/backend.sh
source scripts/loadable.sh

# This machine's GPU says nothing about the others. Metal is part of every build for Apple silicon.
export GPU=${GPU:-cpu} FOR_OTHER_MACHINES=1
need_native_tools
choose_backend cpu

program=target/dist/program binary=railmask
[[ $OSTYPE != msys && $OSTYPE != cygwin ]] || binary=$binary.exe
rm -rf $program
mkdir -p $program
if [[ $OSTYPE == linux* ]]; then
    [[ ${RAILMASK_PAGE:-} ]] || build_page
    build_loadable $program
    # A minimal system lacks OpenMP's library.
    cp -L "$(c++ -print-file-name=libgomp.so.1)" $program
    [[ $BACKEND != cuda ]] || add_cuda_runtime $program
else
    bash scripts/build.sh
    cp target/release/$binary $program
fi
cp LICENSE-APACHE LICENSE-MIT $program
version=$($program/$binary --version | cut -d' ' -f2)

if [[ ! $FEATURES ]]; then
    need_python_packages packaging/wheel/build-requirements.txt
    RAILMASK_PROGRAM=$PWD/$program RAILMASK_VERSION=$version "$PYTHON" -B -m pip wheel --quiet --disable-pip-version-check \
        --no-build-isolation --no-deps --wheel-dir target/dist ./packaging/wheel
    say "wrote $(echo target/dist/railmask_cli-"$version"-*.whl)"
fi

name=railmask-$version-$(rustc --print host-tuple)${FEATURES:+-$FEATURES}
folder=target/dist/$name
rm -rf "$folder"
mv $program "$folder"
cp -R README.md docs examples "$folder"
mkdir "$folder/completions"
# Each shell looks for a name of its own.
for pair in bash:railmask.bash zsh:_railmask fish:railmask.fish powershell:railmask.ps1; do
    "$folder/$binary" completions "${pair%:*}" >"$folder/completions/${pair#*:}"
done
tar -czf "$folder.tar.gz" -C target/dist "$name"
say "wrote $folder.tar.gz"
