#!/usr/bin/env bash
# Builds the npm package in bindings/js, and packs it into target/npm.
#
# With `quick` it is not packed, and its module is linked from what the playground's build has compiled: for size, and
# not for speed.
# shellcheck source=scripts/tools.sh
source "$(dirname "$0")/tools.sh"

package=$PWD/bindings/js
need_npm_packages bindings/js

if [[ ${1:-} == quick ]]; then
    profile=web
    # The page is named too, so that the dependencies have the features that they were compiled with.
    in_web cargo build --locked --profile web --lib -p railmask-js -p railmask-web --features railmask-web/browser
else
    profile=npm
    in_web cargo build --locked --profile npm -p railmask-js
fi

module=$PWD/target/web/wasm32-unknown-unknown/$profile/railmask_js.wasm
stamp=$package/wasm/$profile.stamp
if [[ ! $stamp -nt $module ]]; then
    rm -rf "$package/wasm"
    in_web wasm-bindgen "$module" --target web --omit-default-module-path --out-dir "$package/wasm" --out-name railmask
    touch "$stamp"
fi
if [[ ! -f $package/dist/index.js || $(find "$package"/{ts,wasm,*.json} -newer "$package/dist/index.js") ]]; then
    rm -rf "$package/dist"
    npm run --silent --prefix "$package" build
fi
[[ $profile == npm ]] || exit 0

stage=target/npm/package
rm -rf target/npm
mkdir -p $stage
cp -R "$package"/{package.json,README.md,dist,wasm} LICENSE-* $stage
say "wrote target/npm/$(cd target/npm && npm pack --silent ./package)"
