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

debian_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p; }

# Usage: apt_from deb|deb-src RELEASE FOLDER APT-GET-ARGUMENT...
# Downloads from another release of Debian into a folder. The machine's own lists stay as they are, and apt verifies all.
apt_from() {
    local kind=$1 release=$2 folder=$3 mirror options
    shift 3
    [ -n "$(debian_mirror)" ] || apt_update
    mirror=$(debian_mirror)
    [ -n "$mirror" ] || die "apt knows no Debian mirror to get $release's packages from."
    chmod 755 "$folder"
    mkdir -p "$folder/lists/partial"
    echo "$kind [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $release main" >"$folder/source.list"
    options=(-qq -o Dir::Etc::SourceList="$folder/source.list" -o Dir::Etc::SourceParts=/dev/null
        -o Dir::State::Lists="$folder/lists" -o Dir::Cache="$folder" -o Acquire::Languages=none
        -o APT::Sandbox::User="$(id -un)")
    apt-get "${options[@]}" update
    (cd "$folder" && apt-get "${options[@]}" "$@")
}
