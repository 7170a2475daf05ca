#!/bin/sh
# One change of a container runtime's files: back up, write, parse, restart, verify, or restore.
#
# systemd runs this on the node, so it continues while the runtime or Stoker's agent is down. If it
# is started again, after being killed or at the next boot ("boot"), it restores the files.
#
#   settings          unit, restart, timeout_seconds, check_config() and remove_recovery_unit()
#   files/N/path      the file to change
#   files/N/before    its expected current content; absent if it must not exist
#   files/N/after     its new content; absent to delete it
#   verdict           written by the agent once the runtime responds: "ok", or an error message
#   outcome           written last by this script: "done", or an error message
set -u
cd "${0%/*}" || exit 1
PATH=$PATH:/usr/bin:/bin:/run/current-system/sw/bin
. ./settings
[ -e outcome ] && remove_recovery_unit && exit 0

# Whether files $1 and $2 are equal, or both absent. Not every host has cmp.
files_equal() {
    if [ -e "$2" ]; then
        [ -e "$1" ] && [ "$(cksum <"$1")" = "$(cksum <"$2")" ]
    else
        [ ! -e "$1" ]
    fi
}

# Atomically replaces file $1 with $2, using the owner and mode of $3 if that exists.
replace_file() {
    [ -e "$2" ] || { rm -f "$1"; return; }
    temp_path=$(dirname "$1")/.$(basename "$1").stoker-tmp
    mkdir -p "$(dirname "$1")" &&
        { [ ! -e "$3" ] || cp -p "$3" "$temp_path"; } &&
        { [ "$2" = "$3" ] || cat "$2" >"$temp_path"; } &&
        sync "$temp_path" && mv -f "$temp_path" "$1" && sync "$(dirname "$1")" && return
    rm -f "$temp_path"
    return 1
}

for_each_file() {
    for file in files/*; do
        [ -d "$file" ] || continue
        path=$(cat "$file/path")
        "$1" || return 1
    done
}

back_up_file() {
    files_equal "$path" "$file/before" && { [ ! -e "$path" ] || cp -p "$path" "$file/backup"; }
}
write_file() { replace_file "$path" "$file/after" "$file/backup"; }
# A file that was edited concurrently is kept. An error in one file does not stop the others.
restore_file() {
    rm -f "$(dirname "$path")/.$(basename "$path").stoker-tmp"
    files_equal "$path" "$file/after" && replace_file "$path" "$file/backup" "$file/backup"
    files_equal "$path" "$file/before" ||
        warning=" $path could not be restored, or was edited meanwhile."
}

restart_runtime() {
    [ -n "$unit" ] || return 0
    systemctl reset-failed -- "$unit" # A crash loop may have reached the start limit.
    timeout 600 systemctl restart -- "$unit"
}

wait_for_verdict() {
    while [ ! -e verdict ] && [ "$timeout_seconds" -gt 0 ]; do
        sleep 1
        timeout_seconds=$((timeout_seconds - 1))
    done
    [ -e verdict ]
}

finish() {
    printf '%s\n' "$1" >outcome.part && sync outcome.part && mv outcome.part outcome
    remove_recovery_unit
    exit 0
}

fail() {
    warning=
    [ -e backed-up ] && for_each_file restore_file
    if [ -e restarting ] && [ "$booting" = no ] && ! restart_runtime; then
        warning="$warning The runtime did not start with the old files either."
    fi
    rm -f restarting
    finish "$1$warning"
}

get_last_error() { tail -n 1 errors | cut -c 1-300; }

booting=no
if [ "${1:-}" = boot ]; then
    booting=yes
    fail "The node went down during the change."
fi
[ -e backed-up ] && fail "The change was interrupted."

for_each_file back_up_file 2>errors ||
    fail "$path has just been edited, or cannot be copied. $(get_last_error)"
: >backed-up && sync backed-up files/*/* 2>/dev/null
for_each_file write_file 2>errors || fail "$path cannot be written: $(get_last_error)"
check_config >/dev/null 2>errors || fail "The runtime rejected the new config: $(get_last_error)"
[ "$restart" = yes ] || finish "done"

: >restarting
restart_runtime || fail "The runtime did not start with the new config."
wait_for_verdict || fail "The runtime did not answer with the new config."
[ "$(cat verdict)" = ok ] || fail "$(cat verdict)"
finish "done"
