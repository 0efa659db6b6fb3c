# What the scripts in this folder share. They source it.
# shellcheck shell=bash disable=SC2034

root=$(dirname "$(dirname "$(realpath "${BASH_SOURCE[0]}")")")

build_packages=(
  bazel-bootstrap g++ pkg-config protobuf-compiler protobuf-compiler-grpc python3 python3-protobuf
  libabsl-dev libc-ares-dev libcli11-dev libgrpc++-dev libprotobuf-dev libre2-dev libssl-dev
  libyaml-dev prometheus-cpp-dev zlib1g-dev
)
unit_test_packages=(libgmock-dev libgtest-dev libnghttp2-dev)
integration_test_packages=(
  python3-pytest python3-pytest-timeout python3-pytest-xdist
  python3-cryptography python3-grpcio python3-h2 python3-psutil python3-websockets python3-yaml
  chromium curl dnsmasq-base gunicorn nghttp2-client nghttp2-server node-ws nodejs openssl prometheus
)

# Debian's own come first: only its Python sees the python3-* packages, and only its Bazel is tested.
python=$(PATH=/usr/bin:$PATH command -v python3 || echo /usr/bin/python3)
bazel_program=$(PATH=/usr/bin:$PATH command -v bazel || echo /usr/bin/bazel)

bazel() { (cd "$root" && exec "$bazel_program" "$@" </dev/null); }

# Sets `files` to the files named, as paths from the root, or else to all that Git does not ignore.
choose_files() {
  local file
  files=()
  if (($#)); then
    for file in "$@"; do
      [[ -f $file ]] || { echo "$file: no such file" >&2 && exit 2; }
      files+=("$(realpath --relative-to="$root" -- "$file")")
    done
    return
  fi
  while IFS= read -r -d '' file; do
    [[ ! -f $root/$file ]] || files+=("$file")
  done < <(git -C "$root" ls-files -z --cached --others --exclude-standard)
  ((${#files[@]})) || exit 1 # Git has said why.
}

# Prints c (for C++ too), python or shell, or nothing.
language_of() {
  local first_line=
  case $1 in
    *.c | *.cc | *.h) echo c ;;
    *.py) echo python ;;
    *.sh) echo shell ;;
    *)
      IFS= read -r -n 80 first_line <"$root/$1" || true
      case $first_line in
        '#!'*python*) echo python ;;
        '#!'*sh) echo shell ;;
      esac
      ;;
  esac
}
