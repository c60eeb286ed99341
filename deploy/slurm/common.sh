# shellcheck shell=bash
# Settings and logging for the scripts beside this file. A site's own prolog may export any ROCPMC_ variable below.

# Slurm gives its scripts no PATH.
export PATH=${ROCPMC_SLURM_PATH:+$ROCPMC_SLURM_PATH:}/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export LC_ALL=C
export ROCPMC_BIN=${ROCPMC_BIN:-rocpmc}
export ROCPMC_SOCKET=${ROCPMC_SOCKET:-/run/rocpmc/rocpmc.sock}
# Holds ID.running for each job that has GPUs, and ID.ended until the daemon knows that it is over.
export ROCPMC_SLURM_STATE=${ROCPMC_SLURM_STATE:-/run/rocpmc-slurm}
umask 077

# Slurm discards the output of a script that succeeds.
log() {
    local line="job ${SLURM_JOB_ID:-?}: ${1//[^[:print:]]/ }"
    if [[ ${ROCPMC_SLURM_LOG:-} ]]; then
        printf '%(%FT%T)T %s\n' -1 "$line" >>"$ROCPMC_SLURM_LOG"
    else
        timeout -s KILL 0.3 logger -t rocpmc-slurm -p daemon.warning -- "$line"
    fi
}

give_up() {
    log "not recorded: $1"
    exit 0
}

# Runs a command, but waits for it only briefly. It has a session and no pipe of ours, so it can finish after we
# exit: Slurm waits for the pipe to close, and then kills our process group.
run_detached() {
    timeout --foreground 1.2 setsid --fork --wait "$@" </dev/null >/dev/null 2>&1
    (($? != 124)) || log "no answer in time; going on in the background"
}
