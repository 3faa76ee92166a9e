# Commits what a worker left uncommitted, and packs its commits for the host. Safe to repeat.
# Runs in the workspace, in a sandbox of its own, since the clone's config and attributes are the worker's.
#   $IN: what the host prepared.  $OUT: an empty folder.  $BRANCH: the card's.
#   $KNOWN: commits that the host has, the last saved one first.
#   $CONFLICTED: the tree that was checked out, if the clone was made with conflicts in it.
# workspaces/git/intake.py reads the files that this leaves in $OUT.
set -eu
export GIT_DIR=.git GIT_WORK_TREE=. GIT_NO_REPLACE_OBJECTS=1
scratch=$OUT/scratch
trap 'rm -rf "$scratch"' EXIT

git() { command git -c core.hooksPath=/dev/null -c core.fsmonitor=false -c commit.gpgSign=false "$@"; }
commit_of() { git rev-parse --quiet --verify "$1^{commit}" 2>/dev/null; }

# Git with the user's settings and a new index, so that nothing the worker set or git cached hides an edit.
fresh_git() (
    export GIT_DIR="$scratch/git" GIT_OBJECT_DIRECTORY="$PWD/.git/objects"
    git -c core.attributesFile="$GIT_DIR/info/global-attributes" -c core.excludesFile="$scratch/exclude" \
        -c core.safecrlf=false "$@"
)

# The files are worth saving even if the worker wrecked the repository around them.
repair() {
    if [ ! -d .git ] || ! git rev-parse --git-dir >/dev/null 2>&1; then
        rm -rf .git
        cp -R "$IN/skeleton" .git
    fi
    mkdir -p .git/objects/info
    rm -f .git/objects/info/alternates .git/lfs-filter
    cp "$IN/skeleton/objects/info/alternates" .git/objects/info/alternates
    cp "$IN/lfs-filter.sh" .git/lfs-filter
    if [ -f "$IN/skeleton/shallow" ]; then cp -f "$IN/skeleton/shallow" .git/shallow; fi
    find .git -name '*.lock' -type f -exec rm -f {} +

    known=$(for commit in $KNOWN; do commit_of "$commit" || true; done)
    if ! commit_of HEAD >/dev/null; then
        head=$(commit_of "refs/heads/$BRANCH") || head=$(echo "$known" | head -n 1)
        git symbolic-ref HEAD "refs/heads/$BRANCH"
        git update-ref HEAD "$head"
        rm -f .git/index
    fi
    if [ ! -f .git/index ] || ! git ls-files >/dev/null 2>&1; then
        rm -f .git/index
        git read-tree HEAD
    fi
}

# Notes a git operation that is under way, and sets $head to where the work stood before it.
find_unfinished() {
    if [ -f .git/rebase-apply/applying ]; then
        operation=am before=ORIG_HEAD
    elif [ -d .git/rebase-merge ] || [ -d .git/rebase-apply ]; then
        operation=rebase before=refs/heads/$BRANCH
    elif [ -d .git/sequencer ] || commit_of CHERRY_PICK_HEAD >/dev/null || commit_of REVERT_HEAD >/dev/null; then
        operation=cherry-pick before=$(cat .git/sequencer/head 2>/dev/null || echo HEAD)
        if commit_of REVERT_HEAD >/dev/null || grep -qs '^revert' .git/sequencer/todo; then operation=revert; fi
    elif [ -n "$unmerged" ] && [ -z "$merging$CONFLICTED" ]; then
        operation=unmerged before=HEAD
    else
        return 1
    fi
    echo "$operation" >"$OUT/unfinished"
    head=$(commit_of "$before") || head=$(commit_of HEAD)
}

# Lists the files that git calls changed though they are just as a checkout leaves them.
list_untouched() {
    mkdir "$scratch/pristine"
    fresh_git diff-files -0 -z --name-only --diff-filter=M --ignore-submodules >"$scratch/changed"
    fresh_git checkout-index -z --stdin --prefix="$scratch/pristine/" <"$scratch/changed"
    workspace=$PWD
    (cd "$scratch/pristine" && find . -type f -exec sh -c '
        runs() { [ -x "$1" ] && echo yes; }
        for file; do
            if cmp -s "$file" "$0/$file" && [ "$(runs "$file")" = "$(runs "$0/$file")" ]; then
                printf "%s\0" "${file#./}"
            fi
        done' "$workspace" {} +)
}

list_untracked() {
    set --
    # As arguments, since only these outrank a .gitignore.
    while IFS= read -r pattern; do set -- "$@" "--exclude=$pattern"; done <"$IN/from-setup"
    fresh_git ls-files -z --others --exclude-standard "$@"
}

# Lists what has been touched since the clone was made, by ctime, which a worker cannot set back.
list_touched() {
    set -- -path ./.git
    while IFS= read -r pattern; do set -- "$@" -o -path ".$pattern"; done <"$IN/from-setup"
    find . \( "$@" \) -prune -o ! -type d -cnewer "$IN/index" -print0
}

# Spares git from reading the files that are still those of the checkout. It learns which from the host's copy of
# the first index, never from the worker's. Each step may fail, as on unmerged files; git then reads them all.
recall_checkout() (
    [ -f "$IN/index" ] && staged=$(fresh_git write-tree --missing-ok) && list_touched >"$scratch/touched" &&
        export GIT_INDEX_FILE="$scratch/recalled" && cat "$IN/index" >"$GIT_INDEX_FILE" &&
        fresh_git update-index -z --force-remove --stdin <"$scratch/touched" &&
        fresh_git read-tree --reset -i "$staged" && mv "$GIT_INDEX_FILE" "$scratch/git/index"
)

# Sets $tree to the files as they are now.
stage_files() {
    cp -R "$IN/skeleton" "$scratch/git"
    if [ -f .git/info/exclude ]; then cp .git/info/exclude "$scratch/exclude"; fi
    git ls-files -z --stage >"$scratch/entries"
    fresh_git update-index -z --index-info <"$scratch/entries"
    recall_checkout 2>/dev/null || true
    if [ "$(git config --type=bool core.sparseCheckout)" = true ]; then # What it left out is not deleted.
        git ls-files -t | sed -n 's/^S //p' | fresh_git update-index --skip-worktree --stdin
    fi
    fresh_git update-index -q --unmerged --refresh >/dev/null || true
    list_untouched >"$scratch/untouched"
    fresh_git update-index -z --assume-unchanged --stdin <"$scratch/untouched"
    if [ -s "$scratch/entries" ]; then fresh_git add --update; fi
    list_untracked >"$scratch/untracked"
    fresh_git update-index -z --add --replace --stdin <"$scratch/untracked"
    tree=$(fresh_git write-tree)
    fresh_git diff-files -z --name-only --ignore-submodules=none >"$OUT/unsaved"
    list_untracked >>"$OUT/unsaved"
    fresh_git update-index -z --no-assume-unchanged --stdin <"$scratch/untouched"
}

# The host decides whether the conflicts are resolved, so the clone stays as the worker left it.
propose_merge() {
    echo "$head" >"$OUT/before-merge"
    git diff-files -z --name-only --diff-filter=U >"$OUT/unmerged"
    as_merged=${CONFLICTED:-$head}
    if [ -n "$merging" ]; then as_merged=$(git rev-parse --quiet --verify AUTO_MERGE) || as_merged=$head; fi
    git diff-tree -r -z --name-only --no-renames "$as_merged" "$tree" >"$OUT/edited"
    set -- -p "$head"
    for parent in $merging; do set -- "$@" -p "$parent"; done
    head=$(git commit-tree "$tree" "$@" <"$IN/message")
}

commit_files() {
    stage_files
    if [ -n "$merging$unmerged" ]; then
        propose_merge
    elif [ "$tree" != "$(git rev-parse "$head^{tree}")" ]; then
        head=$(git commit-tree "$tree" -p "$head" <"$IN/message")
        cp "$scratch/git/index" .git/index.lock
        mv .git/index.lock .git/index
        git update-ref HEAD "$head"
    elif [ "$head" != "$on_branch" ] && git merge-base --is-ancestor "$head" "$on_branch" 2>/dev/null; then
        # It only went to look at an older commit. Its work is on the branch.
        git checkout --quiet --force "$BRANCH" --
        head=$on_branch
    fi
}

pack() {
    {
        echo "$head"
        commit_of HEAD
        git rev-list --walk-reflogs refs/stash -- 2>/dev/null || true
        git for-each-ref --format='%(objectname)' refs/heads
    } >"$scratch/tips"
    { cat "$scratch/tips"; for commit in $known; do echo "^$commit"; done; } >"$scratch/revisions"
    git rev-list --stdin <"$scratch/revisions" >"$scratch/new"
    grep -Fx -f "$scratch/new" "$scratch/tips" >"$OUT/tips" || true
    if [ -s "$scratch/new" ]; then
        git pack-objects --quiet --revs --thin --stdout <"$scratch/revisions" >"$OUT/pack"
    fi
    if [ -d .git/lfs/objects ]; then
        mkdir -p "$OUT/lfs"
        find .git/lfs/objects -type f -exec sh -c 'cp -f "$@" "$OUT/lfs/"' sh {} +
    fi
}

mkdir "$scratch"
repair
head=$(commit_of HEAD)
on_branch=$(commit_of "refs/heads/$BRANCH") || on_branch=
merging=$(cat .git/MERGE_HEAD 2>/dev/null) || merging=
unmerged=$(git ls-files --unmerged | head -n 1)
git ls-files -z --resolve-undo >"$OUT/resolved"
if ! find_unfinished; then
    commit_files
    # Commits on the card's branch are never given up for a line of work that lacks them.
    on_branch=$(commit_of "refs/heads/$BRANCH") || on_branch=$head
    if ! git merge-base --is-ancestor "$on_branch" "$head"; then
        head=$on_branch
        rm -f "$OUT/before-merge"
        : >"$OUT/strayed"
    fi
fi
pack
echo "$head" >"$OUT/head"
