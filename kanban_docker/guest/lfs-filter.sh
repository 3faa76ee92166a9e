# Git's clean and smudge filter for LFS files, for images that have no git-lfs. It never uses the network.
set -eu
spec='version https://git-lfs.github.com/spec/v1'
input=$(mktemp .git/lfs-input.XXXXXX)
trap 'rm -f "$input"' EXIT
cat >"$input"

place() { echo "$1" | sed 's|^\(..\)\(..\)|\1/\2/&|'; }

oid=
if [ "$(head -c ${#spec} "$input" | tr -d '\0')" = "$spec" ]; then
    oid=$(sed -n 's/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p' "$input")
fi

# A pointer that is in conflict names two files, and passes both ways as it is.
if [ "$1" = smudge ] && [ ${#oid} = 64 ]; then
    source=$(head -n 1 .git/objects/info/alternates)
    for store in .git/lfs/objects ".git/objects/${source%/objects}/lfs/objects"; do
        [ -f "$store/$(place "$oid")" ] && cat "$store/$(place "$oid")" && exit
    done
elif [ "$1" = clean ] && [ -z "$oid" ] && [ -s "$input" ]; then
    oid=$({ sha256sum "$input" 2>/dev/null || shasum -a 256 "$input"; } | cut -d ' ' -f 1)
    printf '%s\noid sha256:%s\nsize %d\n' "$spec" "$oid" $(($(wc -c <"$input")))
    stored=.git/lfs/objects/$(place "$oid")
    source=$(head -n 1 .git/objects/info/alternates)
    if [ ! -f ".git/objects/${source%/objects}/lfs/objects/$(place "$oid")" ]; then
        mkdir -p "${stored%/*}"
        mv "$input" "$stored"
    fi
    exit
fi
cat "$input"
