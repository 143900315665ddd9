# shellcheck shell=bash
# shellcheck disable=SC2034 # The scripts that source this file use its variables.
# Sourced by the steps of a release, which docs/releases.md describes. It must also suit the bash 3 of macOS.

# shellcheck source=scripts/tools.sh
source "$(dirname "${BASH_SOURCE[0]}")/../tools.sh"

version="$(sed -n 's/^version = "\(.*\)"$/\1/p' "$root/Cargo.toml")"
# The files of the release. Their names all begin with $name.
dist="${DIST_DIR:-$root/target/dist}"
name="internal-router-$version"

fail() {
    echo "$*" >&2
    exit 1
}

# make_scratch: sets $scratch to a new folder, which is removed when the script ends.
make_scratch() {
    scratch="$(mktemp -d)"
    trap 'rm -rf "$scratch"' EXIT
}

# use_repository REPOSITORY: names the image and the chart, and logs in if REGISTRY_PASSWORD is set. It needs $scratch.
use_repository() {
    # GitHub allows capitals in a name, and registries do not.
    image="$(tr '[:upper:]' '[:lower:]' <<<"$1")"
    chart="$image/charts/internal-router"
    if [[ -n "${REGISTRY_PASSWORD:-}" ]]; then
        # cosign, buildah and helm all read this one file, which goes away with the scratch folder.
        export DOCKER_CONFIG="$scratch/login"
        export REGISTRY_AUTH_FILE="$DOCKER_CONFIG/config.json" HELM_REGISTRY_CONFIG="$DOCKER_CONFIG/config.json"
        cosign login "${image%%/*}" --username "$REGISTRY_USERNAME" --password-stdin <<<"$REGISTRY_PASSWORD"
    fi
}
