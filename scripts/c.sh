#!/usr/bin/env bash
# Builds the C library into target/c: the header, the static and the shared library, and a file for pkg-config.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"

need_rust
[[ $OSTYPE == msys || $OSTYPE == cygwin ]] || need cc build-essential "" ""
cargo build --release --locked --package railmask-c

rm -rf target/c
mkdir -p target/c/{include,lib/pkgconfig}
cp bindings/c/include/railmask.h target/c/include
for library in target/release/{librailmask_c.{a,so,dylib},railmask_c.{lib,dll,dll.lib}}; do
    [[ ! -f $library ]] || cp "$library" target/c/lib
done
# The linker records where it wrote a dylib, and programs would look for it there.
[[ $OSTYPE != darwin* ]] || install_name_tool -id @rpath/librailmask_c.dylib target/c/lib/librailmask_c.dylib

cat >target/c/lib/pkgconfig/railmask.pc <<PC
prefix=\${pcfiledir}/../..
Name: Railmask
Description: Constrained decoding for language models
Version: $(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
Cflags: -I\${prefix}/include
Libs: -L\${prefix}/lib -lrailmask_c
Libs.private: -lpthread -ldl -lm
PC
say "wrote target/c"
