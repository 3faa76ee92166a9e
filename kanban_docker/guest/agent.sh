#!/bin/sh
# Runs an agent's program in its container. Usage: agent.sh start|resume
#
# SIGUSR1 interrupts the program and resumes its conversation, so that it calls its model again and gets a steer.
# The folder of this file has prepare.sh, start.sh, resume.sh, and the prompts prompt.md and interrupted.md.

inputs=${0%/*} how=$1 prompt=prompt.md agent='' asked=''
trap 'asked=stop' TERM INT
trap 'asked=${asked:-interrupt}' USR1

# Usage: keep PATH NAME. Has the program write what belongs at PATH into the session's folder instead.
keep() {
    mkdir -p "${1%/*}" && rm -rf "$1" && ln -s "$KANBAN_SESSION/$2" "$1"
}

# Commands leave their process group, so this signals every other process of the worker's in the container.
end_all() {
    kill -s TERM -- -1
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        kill -0 "$agent" && sleep 0.1
    done
    kill -s KILL -- -1
    wait "$agent"
} 2>/dev/null

# The shell makes a background program deaf to these signals, and the agent's commands would inherit that.
with_signals='env --default-signal=INT,QUIT'
$with_signals true 2>/dev/null || with_signals=''

[ ! -s "$inputs/notice" ] || cat "$inputs/notice"
mkdir -p "$KANBAN_SESSION" && . "$inputs/prepare.sh" || exit

while [ "$asked" != stop ]; do
    asked=''
    $with_signals sh "$inputs/$how.sh" <"$inputs/$prompt" &
    agent=$!
    [ -n "$asked" ] || wait "$agent" 2>/dev/null
    status=$?
    case $asked in
    '') exit "$status" ;;
    stop)
        kill -s TERM "$agent" 2>/dev/null
        wait "$agent" 2>/dev/null
        exit
        ;;
    esac
    end_all
    printf '\n[kanban-docker: the agent was interrupted, to be given a steer]\n'
    how=resume prompt=interrupted.md
done
exit 143
