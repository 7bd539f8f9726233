#!/bin/sh
# All that gpu-watchdog runs on a watched machine. It only reads.
#
# It answers requests from standard input, one per line, with tabs between the fields:
#     gpu-watchdog TAG VERB SECONDS [ARGUMENT...]
# Arguments are data and are never evaluated. Any other line is ignored.
# A reply is a run of sections, each opened by the line "TAG NAME", and closed by "TAG end".
#
# The braces make a shell that gets this text on standard input read all of it before it runs any.
{
exec 2>/dev/null
set -f
LC_ALL=C
tab=$(printf '\t')

# Where WSL, Container-Optimized OS, GKE, Kaggle and cluster managers keep their programs.
PATH=$PATH:/usr/local/bin:/usr/bin:/bin:/usr/lib/wsl/lib:/opt/bin:/opt/slurm/bin
PATH=$PATH:/cm/shared/apps/slurm/current/bin
for dir in /var/lib/nvidia /home/kubernetes/bin/nvidia /usr/local/nvidia; do
    PATH=$PATH:$dir/bin
    [ -d "$dir/lib64" ] && LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$dir/lib64
done
export LC_ALL PATH LD_LIBRARY_PATH

section() { printf '\n%s %s\n' "$tag" "$1"; }

if command -v timeout >/dev/null; then
    bounded() { timeout -s KILL "$seconds" "$@"; }
else
    bounded() { "$@"; }
fi

# Runs a program as the section $1, with its status in the section $1.exit.
# A program stuck in the kernel outlives its time limit. cat then keeps this shell waiting for it,
# so that no second one is started.
run() {
    name=$1
    shift
    section "$name"
    {
        bounded "$@" 2>&1
        status=$?
        section "$name.exit"
        echo "$status"
    } </dev/null | cat
}

# Earlier logins can have left such programs behind. A healthy one is in state D for a while too, hence 3.
wedged() {
    [ -n "$clear" ] && return 1
    set +f
    set -- /proc/[0-9]*/stat
    set -f
    [ "$(grep -lsF '(nvidia-smi) D' "$@" </dev/null | wc -l)" -ge 3 ] && return 0
    clear=1
    return 1
}

# gpus FIELDS [cards]
gpus() {
    case $1 in '' | *[!A-Za-z_.,]*) return ;; esac
    if wedged; then
        section wedged
        return
    fi
    run gpus nvidia-smi "--query-gpu=$1" --format=csv,noheader,nounits
    section boot
    [ -n "$boot" ] || read -r boot </proc/sys/kernel/random/boot_id
    echo "$boot"
    [ "$2" = cards ] && cards
}

# What it takes to tell which cards a scheduler's device numbers mean.
cards() {
    section job
    printf '%s\n' "$SLURM_JOB_ID"
    section cgroup
    while read -r line; do printf '%s\n' "$line"; done </proc/self/cgroup
    section minors
    set +f
    set -- /proc/driver/nvidia/gpus/*/information
    set -f
    [ -r "$1" ] && grep -H 'Device Minor' "$@"
}

# phases GLOB...   For each, the age of the newest match and its last phase. No other text leaves the host.
phases() {
    number=0
    for pattern in "$@"; do
        case $pattern in \~/*) pattern=$HOME/${pattern#??} ;; /*) ;; *) pattern=./$pattern ;; esac
        newest=
        set +f
        IFS=
        for file in $pattern; do
            [ -f "$file" ] || continue
            if [ -z "$newest" ] || [ "$file" -nt "$newest" ]; then newest=$file; fi
        done
        unset IFS
        set -f
        section "$number"
        if [ -n "$newest" ]; then
            date -r "$newest" +%s
            bounded tail -c 65536 "$newest" </dev/null | grep -aoE '\[phase=[A-Za-z0-9_.:/+-]{1,64}' | tail -n 1
        fi
        number=$((number + 1))
    done
}

# slurm WHAT USERS SEPARATOR   USERS is a comma list, * for everyone, or empty for this user.
slurm() (
    # Many clusters put Slurm on the PATH of login shells only.
    command -v squeue >/dev/null || PATH=$(sh -lc 'echo; echo "$PATH"' </dev/null | tail -n 1):$PATH
    # A person's own defaults must not filter or restyle the listing.
    for name in $(env | sed -n 's/^\(S\(QUEUE\|INFO\|CONTROL\)_[A-Z_0-9]*\)=.*/\1/p'); do unset "$name"; done
    unset SLURM_CLUSTERS SLURM_JSON SLURM_YAML
    export SLURM_TIME_FORMAT=%s
    case $2 in '') who=--me ;; \*) who= ;; *[!A-Za-z0-9_.,@\\$-]*) return ;; *) who=--user=$2 ;; esac
    case $3 in *[!A-Za-z0-9]*) return ;; esac
    section uid
    id -u
    case $1 in
    json) run out squeue --json --all --states=R,CF $who ;;
    jobs) run out squeue --noheader --all --array --states=R,CF $who \
        "--format=$3%A$3%i$3%T$3%u$3%S$3%e$3%N$3%P$3%a$3%Z$3%j$3%k$3" ;;
    detail) run out scontrol --all --details show job ;;
    nodes) run out sinfo --noheader --all --Node --format=%N,%o ;;
    esac
)

boot=
clear=
printf '\ngpu-watchdog ready 1\n'
while IFS= read -r request; do
    IFS=$tab
    set -- $request
    unset IFS
    [ "$1" = gpu-watchdog ] && [ $# -ge 4 ] || continue
    tag=$2 verb=$3 seconds=$4
    shift 4
    # A run of tabs is one separator, so each argument comes with a colon in front.
    for argument in "$@"; do
        shift
        set -- "$@" "${argument#:}"
    done
    case $seconds in *[!0-9]*) verb= ;; esac
    case $verb in
    gpus) gpus "$@" ;;
    phases) phases "$@" ;;
    slurm) slurm "$@" ;;
    *) section unknown ;;
    esac
    section end
done
exit 0
}
