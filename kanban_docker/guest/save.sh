# Commits what a worker left uncommitted, and packs its commits for the host. Safe to repeat.
# Runs in the workspace, in a sandbox of its own, since the clone's config and attributes are the worker's.
#   $OUT: an empty folder.  $BRANCH: the card's.  $KNOWN: commits that the host has, the last saved one first.
set -eu
export GIT_DIR=.git GIT_WORK_TREE=. GIT_NO_REPLACE_OBJECTS=1
git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c commit.gpgSign=false "$@"; }
commit_of() { git rev-parse --quiet --verify "$1^{commit}" 2>/dev/null; }

# The files are worth saving even if the worker wrecked the repository around them.
if ! git rev-parse --git-dir >/dev/null 2>&1; then
    rm -rf .git
    cp -R "$SKELETON" .git
fi
mkdir -p .git/objects/info
cp "$SKELETON/objects/info/alternates" .git/objects/info/alternates
find .git -name '*.lock' -type f -exec rm -f {} +
if ! head=$(commit_of HEAD); then
    head=$(commit_of "refs/heads/$BRANCH") || head=${KNOWN%% *}
    git symbolic-ref HEAD "refs/heads/$BRANCH"
    git update-ref HEAD "$head"
    git read-tree HEAD
fi

git add --all
tree=$(git write-tree)
merging=$(commit_of MERGE_HEAD) || merging=
if [ -n "$merging" ] || [ "$tree" != "$(git rev-parse "$head^{tree}")" ]; then
    head=$(git commit-tree "$tree" -p "$head" ${merging:+-p "$merging"} <"$MESSAGE")
    git update-ref HEAD "$head"
    rm -f .git/MERGE_HEAD .git/MERGE_MSG .git/MERGE_MODE
elif git merge-base --is-ancestor "$head" "refs/heads/$BRANCH" 2>/dev/null; then
    # It only went to look at an older commit. Its work is on the branch.
    git checkout --quiet "$BRANCH" --
    head=$(commit_of HEAD)
fi

# Commits on the card's branch are never given up for a line of work that lacks them, such as half a rebase.
if on_branch=$(commit_of "refs/heads/$BRANCH") && ! git merge-base --is-ancestor "$on_branch" "$head"; then
    head=$on_branch
    : >"$OUT/strayed"
fi

tips="HEAD --branches $(commit_of refs/stash >/dev/null && echo refs/stash || true)"
if [ -n "$(git rev-list -n 1 $tips --not $KNOWN)" ]; then
    git bundle create --quiet "$OUT/bundle" $tips --not $KNOWN
fi
if [ -d .git/lfs/objects ]; then
    mkdir "$OUT/lfs"
    find .git/lfs/objects -type f -exec sh -c 'cp "$@" "$OUT/lfs/"' sh {} +
fi
git status --porcelain --ignore-submodules=none >"$OUT/unsaved"
echo "$head" >"$OUT/head"
