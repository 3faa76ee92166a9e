#!/bin/sh
# `kanban-docker` inside the container. It runs as the operator, so that `docker compose exec` leaves no file of root's.
# With --start, it first makes what a new home lacks, and then serves.
set -eu
program=/opt/kanban/bin/kanban-docker
socket=/var/run/docker.sock
tls=$KANBAN_HOME/tls

die() { echo "error: $*" >&2; exit 1; }

# In a Swarm stack, keys come as a secret so that they stay out of the service's spec.
if [ -r /run/secrets/keys ]; then
    set -a && . /run/secrets/keys && set +a
fi

user=${KANBAN_USER:-$(stat -c %u:%g "$KANBAN_HOME")}
echo "$user" | grep -Eqx '[0-9]+:[0-9]+' || die "KANBAN_USER is '$user'. Give numbers, as in 1000:1000."
[ -S $socket ] || die "the engine's socket is not mounted. Set KANBAN_DOCKER_SOCKET to its path on the host."
as_operator="setpriv --reuid ${user%:*} --regid ${user#*:} --groups $(stat -c %g $socket)"

# The engine makes a missing folder as root. One with anything in it, or with another owner, is left as it is.
claim() {
    if [ "$(stat -c %u "$1")" = 0 ] && [ -z "$(ls -A "$1")" ]; then
        chown "$user" "$1"
    fi
}

make_certificate() {
    host=$(python3 -c 'import sys, urllib.parse; print(urllib.parse.urlsplit(sys.argv[1]).hostname or "")' "$KANBAN_PUBLIC_URL")
    case $host in
    "") die "KANBAN_PUBLIC_URL is '$KANBAN_PUBLIC_URL'. Write it like https://board.example.com:8443." ;;
    *:*) name=IP:$host ;;
    *[!0-9.]*) name=DNS:$host ;;
    *) name=IP:$host ;;
    esac
    $as_operator mkdir -p -m 700 "$tls"
    said=$($as_operator openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 \
        -subj /CN=kanban-docker -addext "subjectAltName=$name,DNS:localhost,IP:127.0.0.1" \
        -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth \
        -keyout "$tls/key.pem" -out "$tls/cert.pem" 2>&1) || die "cannot make a certificate: $said"
    echo "Made a self-signed certificate for $host. To use your own, replace the two files in $tls." >&2
}

if [ "${1:-}" = --start ]; then
    claim "$KANBAN_HOME"
    claim "$KANBAN_REPOS"
    $as_operator test -w "$KANBAN_HOME" || die "$user cannot write to $KANBAN_HOME. Change its owner, or KANBAN_USER."
    [ -e "$tls/cert.pem" ] || [ -e "$tls/key.pem" ] || make_certificate
    [ -e "$KANBAN_HOME/lanes.toml" ] || $as_operator $program init >/dev/null
    set -- serve --listen "$KANBAN_LISTEN" --tls-cert "$tls/cert.pem" --tls-key "$tls/key.pem"
elif [ "${1:-}" = demo ]; then
    export TMPDIR="$KANBAN_HOME" # The engine cannot see this container's /tmp.
fi
exec $as_operator $program "$@"
