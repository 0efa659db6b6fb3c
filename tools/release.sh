# What tools/image and tools/deb share. They source it.
# shellcheck shell=bash disable=SC2034
# shellcheck source=tools/workspace.sh
source "$(dirname "$(realpath "${BASH_SOURCE[0]}")")/workspace.sh"

# Sets `version` and `architecture`, and `stage` to a scratch folder that holds `outrider`: a copy
# of $OUTRIDER_BINARY, or else of a fresh optimised build.
stage_binary() {
  [[ -n ${OUTRIDER_BINARY:-} ]] || "$root/tools/run" version >/dev/null
  umask 022
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  install "${OUTRIDER_BINARY:-$root/bazel-bin/outrider}" "$stage/outrider"
  version=$("$stage/outrider" version | grep -o '[0-9][^ ]*' | head -n 1)
  architecture=$(uname -m | sed 's/x86_64/amd64/;s/aarch64/arm64/')
}
