# Shared by the set-up scripts.

say() { echo "$*" >&2; }
die() { say "error: $*"; exit 1; }
is_debian() { command -v apt-get >/dev/null; }

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

# Root is not asked; anyone else is, once for each thing.
ask() {
    [ "$(id -u)" = 0 ] && return
    [ -t 0 ] || die "need to $1, which takes root. Run this in a terminal, or as root."
    printf 'May I use sudo to %s? [y/N] ' "$1" >&2
    read -r answer
    case $answer in [yY]*) ;; *) die "stopped without changing anything." ;; esac
}

apt_update() {
    # One dead third-party source must not stop us; a package that is missing still will.
    as_root apt-get update -qq >&2 || true
}

apt_install() {
    ask "install $*"
    say "Installing $* ..."
    apt_update
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$@" >/dev/null
}
