# shellcheck shell=bash
# Sourced by the commands that need outside programs. It installs them once, and puts them on PATH.

root="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
tools="${TOOLS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/internal-router}"

# need_debian PACKAGE...: installs the Debian packages that are missing.
need_debian() {
    local missing=() package as_root=()
    for package in "$@"; do
        [[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2
}

# need_conda NAME PACKAGE...: makes the environment $tools/NAME from conda-forge, again whenever the list changes.
need_conda() {
    local prefix="$tools/$1"
    shift
    [[ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ]] || return 0
    command -v micromamba >/dev/null || {
        echo "micromamba is needed to install $*; see https://mamba.readthedocs.io" >&2
        return 1
    }
    rm -rf "$prefix"
    micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2
    echo "$*" >"$prefix/.packages"
}

# need_python: an environment with the packages in scripts/requirements.txt.
need_python() {
    need_conda python python=3.13 pip
    if ! cmp -s "$root/scripts/requirements.txt" "$tools/python/.requirements"; then
        "$tools/python/bin/python" -m pip install --quiet --root-user-action ignore -r "$root/scripts/requirements.txt" >&2
        cp "$root/scripts/requirements.txt" "$tools/python/.requirements"
    fi
    PATH="$tools/python/bin:$PATH"
}

# need_servers: the programs that the router is tested and measured against.
need_servers() {
    need_conda servers nginx caddy coredns grpcurl k6 prometheus kubernetes-helm kustomize kubernetes-client \
        kubernetes-server etcd
    PATH="$tools/servers/sbin:$tools/servers/bin:$PATH"
}

# need_oauth2_proxy: the service that `forwardAuth` is tested with.
need_oauth2_proxy() {
    need_conda sign-in oauth2-proxy
    PATH="$tools/sign-in/bin:$PATH"
}

# need_go: the Go compiler, for the upstreams that are built on net/http as Argo's servers are.
need_go() {
    need_conda go go-nocgo
    PATH="$tools/go/bin:$PATH"
}

# need_npm NAME PACKAGE...: installs npm packages into $tools/NAME, again whenever the list changes.
need_npm() {
    local prefix="$tools/$1"
    shift
    if ! node -e 'process.exit(process.features.require_module ? 0 : 1)' 2>/dev/null || ! command -v npm >/dev/null; then
        # Vite needs a Node.js that can `require` an ES module, which Debian 12's cannot.
        need_conda node nodejs=22
        PATH="$tools/node/bin:$PATH"
    fi
    if [[ "$(cat "$prefix/.packages" 2>/dev/null)" != "$*" ]]; then
        mkdir -p "$prefix"
        npm install --prefix "$prefix" --loglevel error --no-audit --no-fund --ignore-scripts "$@" >&2
        echo "$*" >"$prefix/.packages"
    fi
    PATH="$prefix/node_modules/.bin:$PATH"
}

# need_router: builds the release binary, unless TEST_BINARY names one.
need_router() {
    TEST_BINARY="${TEST_BINARY:-$("$root/scripts/build-static")}"
    export TEST_BINARY
}

# as_namespace_root COMMAND...: runs a command that makes network namespaces of its own.
as_namespace_root() {
    if ((EUID == 0)); then "$@"; else unshare --user --map-root-user "$@"; fi
}

# need_unpacked NAME 'PROGRAM...' PACKAGE...: puts the programs in $tools/NAME and on PATH, from the first of these
# Debian packages that exists. The package is only unpacked, since installing it would start a server.
need_unpacked() {
    local prefix="$tools/$1" programs download package
    read -ra programs <<<"$2"
    shift 2
    if [[ ! -x "$prefix/${programs[-1]}" ]]; then
        download="$(mktemp -d)"
        (
            cd "$download" || exit
            mkdir -p lists/partial
            apt=(apt-get -qq -o Dir::State::Lists="$download/lists" -o Dir::Cache="$download")
            "${apt[@]}" update
            for package in "$@"; do
                if "${apt[@]}" download "$package" 2>/dev/null; then break; fi
            done
            dpkg-deb --extract ./*.deb .
        ) >&2
        install -D -t "$prefix" "${programs[@]/#/$download/usr/bin/}"
        rm -rf "$download"
    fi
    PATH="$prefix:$PATH"
}

# need_promtool: conda-forge's Prometheus lacks it. Since Debian 13, it has a package of its own.
need_promtool() {
    need_unpacked promtool promtool promtool prometheus
}

# need_registry: the OCI registry that a release is rehearsed with.
need_registry() {
    need_unpacked registry docker-registry docker-registry
}

# need_cluster_node: what the sealed cluster's node runs beside the Kubernetes of need_servers.
need_cluster_node() {
    need_debian runc containernetworking-plugins iptables iproute2 procps openssl
    need_unpacked containerd 'containerd containerd-shim-runc-v2 ctr' containerd
    PATH="$PATH:/usr/sbin"
}

# need_publishing: the programs that make, sign and verify a release.
need_publishing() {
    need_debian buildah ca-certificates
    # These are pinned, since they hold the right to publish, and cosign's options change between versions.
    need_conda publishing cosign=3.0.4 syft=1.44.0 kubernetes-helm=4.2.0
    PATH="$tools/publishing/bin:$PATH"
}

# need_cargo CRATE: a cargo subcommand. It is built without optimisation, which takes a fraction of the time.
need_cargo() {
    [[ -x "$tools/cargo/bin/$1" ]] || cargo install --quiet --locked --debug --root "$tools/cargo" "$1" >&2
    PATH="$tools/cargo/bin:$PATH"
}

# need_cross_rust: a Rust in $tools/cross with the standard libraries of the systems that a release is built for.
# It is the newest version for which conda-forge has all of them. It is not put on PATH.
need_cross_rust() {
    local version=1.94.0 target packages=()
    for target in {x86_64,aarch64}-unknown-linux-gnu aarch64-apple-darwin x86_64-pc-windows-msvc; do
        packages+=("rust-std-$target=$version")
    done
    # Its dependencies are a second C compiler, which Debian's makes needless.
    need_conda cross --no-deps "rust=$version" "${packages[@]}"
}
