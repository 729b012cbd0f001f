#!/bin/sh
# Job control in an interactive bash under tmux. Arguments go in front of bash.
set -eu
terminal() { tmux -S ./terminal -f /dev/null "$@"; }
await() { until terminal capture-pane -p | grep -q "$1"; do sleep 0.05; done; }
# Keys that come while readline still has the terminal are not given to the next program as lines.
await_command() {
    until [ "$(terminal display-message -p '#{pane_current_command}')" = "$1" ]; do sleep 0.05; done
}
type_line() { terminal send-keys "$1" Enter; }

terminal -D &
until [ -S terminal ]; do sleep 0.05; done
terminal new-session -d env PS1='ready ' "$@" bash --norc -i
await ready
type_line 'tr a-z A-Z'
await_command tr
type_line first
await FIRST
terminal send-keys C-z
await Stopped
type_line fg
await_command tr
type_line second
await SECOND
terminal send-keys C-c
await_command bash
type_line "echo status \$?"
await 'status [0-9]'
terminal capture-pane -p | grep 'status [0-9]'
terminal kill-server
wait
rm -f terminal
