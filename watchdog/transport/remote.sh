#!/bin/sh
# All that gpu-watchdog runs on a watched machine. It only reads.
# The one exception is opt-in: a `step` request starts a job step that runs nvidia-smi.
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

# Where WSL, Container-Optimized OS, GKE and Kaggle keep nvidia-smi.
PATH=$PATH:/usr/local/bin:/usr/bin:/bin:/usr/lib/wsl/lib:/opt/bin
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
run() {
    name=$1
    shift
    section "$name"
    bounded "$@" </dev/null 2>&1
    status=$?
    section "$name.exit"
    echo "$status"
}

# Earlier logins can have left stuck ones behind. A healthy one is in state D for a while too, hence 3.
prepare_gpus() {
    [ -z "$clear" ] || return
    read -r boot </proc/sys/kernel/random/boot_id
    cores=$(nproc)
    set +f
    set -- /proc/[0-9]*/stat
    set -f
    [ "$(grep -lsF '(nvidia-smi) D' "$@" </dev/null | wc -l)" -ge 3 ] || clear=1
}

# gpus FIELDS CARDS MORE JOBS   CARDS and MORE are switches, and MORE can be `users`; JOBS is a comma list of job ids.
gpus() {
    case $1 in '' | *[!A-Za-z_.,]*) return ;; esac
    if [ -z "$clear" ]; then
        section wedged
        return
    fi
    read -r before rest </proc/uptime
    run gpus nvidia-smi "--query-gpu=$1" --format=csv,noheader,nounits
    section boot
    echo "$boot"
    [ -n "$2" ] && cards
    [ -n "$3" ] && more "$4" "$1" "$3"
}

# more JOBS FIELDS MORE   What a quiet machine is doing instead. Process names are read, and never command lines.
more() {
    read -r now rest </proc/uptime || return
    # Where nvidia-smi is slow, a second call would cost the whole reading.
    if [ $((${now%.*} - ${before%.*})) -le $((seconds / 10 + 1)) ]; then
        seconds=$((seconds / 4 + 1))
        run apps nvidia-smi --query-compute-apps=gpu_uuid,used_memory,process_name --format=csv,noheader,nounits
        [ "$3" != users ] || holders
        # An old driver shows its video decoder only here.
        case $2 in *utilization.decoder*) ;; *) run engines nvidia-smi --query --display=UTILIZATION ;; esac
    fi
    section uptime
    read -r now rest </proc/uptime
    echo "$now"
    section cores
    echo "$cores"
    [ -e /.dockerenv ] || [ -e /run/.containerenv ] && section container
    section people
    people=$(who -q </dev/null)
    echo "${people##*=}"
    jobs=$1 groups=/sys/fs/cgroup
    case $jobs in *[!0-9,]*) jobs= ;; esac
    set -- /proc/stat /proc/net/dev /proc/diskstats $groups/cpu.max $groups/cpu.stat $groups/io.stat \
        $groups/cpuacct/cpuacct.usage $groups/cpu/cpu.cfs_quota_us
    set +f
    IFS=,
    for job in $jobs; do
        set -- "$@" $groups/system.slice/*slurmstepd.scope/job_"$job"/cpu.stat \
            $groups/system.slice/*slurmstepd.scope/job_"$job"/io.stat \
            $groups/cpuacct/slurm*/uid_*/job_"$job"/cpuacct.usage
    done
    # From Slurm 26.05 on, a job's cgroup is named after its SLUID.
    [ -z "$jobs" ] || set -- "$@" $groups/system.slice/*slurmstepd.scope/s[0-9A-Z]*/cpu.stat \
        $groups/system.slice/*slurmstepd.scope/s[0-9A-Z]*/io.stat
    unset IFS
    set -f
    section counters
    grep -sHE '^(cpu |usage_usec |max |-?[0-9]+( [0-9]+)?$|[0-9:]+ rbytes=| *(en|eth|em|wl|ib)[a-z0-9]*:)| (nvme[0-9]+n[0-9]+|x?[sv]d[a-z]+) ' "$@"
}

# The user behind each process on a card.
holders() {
    section users
    bounded nvidia-smi --query-compute-apps=gpu_uuid,used_memory,pid --format=csv,noheader,nounits </dev/null |
        while IFS=', ' read -r uuid mib pid; do
            case $pid in '' | *[!0-9]*) continue ;; esac
            echo "$uuid, $mib, $(stat -c %U "/proc/$pid")"
        done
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

# Many clusters set their scheduler up in login shells only. That is read once.
find_scheduler() {
    [ -z "$found" ] || return
    found=1
    IFS='
'
    for line in $(bounded "$(command -v bash || echo sh)" -lc 'echo; env' </dev/null); do
        case $line in
        PATH=*) PATH=$PATH:${line#*=} ;;
        LD_LIBRARY_PATH=*) LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${line#*=} ;;
        CONDOR_CONFIG=*) export CONDOR_CONFIG="${CONDOR_CONFIG:-${line#*=}}" ;;
        SLURM_CONF=*) export SLURM_CONF="${SLURM_CONF:-${line#*=}}" ;;
        SLURM_CONF_SERVER=*) export SLURM_CONF_SERVER="${SLURM_CONF_SERVER:-${line#*=}}" ;;
        esac
    done
    unset IFS
    PATH=$PATH:/opt/slurm/bin:/cm/shared/apps/slurm/current/bin
}

# step FIELDS JOB NODES   Runs nvidia-smi inside a job, on all its nodes, as one step.
step() {
    case $1 in '' | *[!A-Za-z_.,]*) return ;; esac
    # With no job id, or with Slurm's own number for none, srun would start a job of its own.
    for number in "$2" "$3"; do
        case $number in '' | 0* | *[!0-9]* | ??????????*) return ;; esac
    done
    run out srun --overlap "--jobid=$2" "--nodes=$3" "--ntasks=$3" --ntasks-per-node=1 --label --quiet \
        --immediate=20 --job-name=gpu-watchdog --mpi=none --chdir=/ sh -c '
            echo "node $SLURMD_NODENAME"
            timeout -s KILL "$2" nvidia-smi "--query-gpu=$1" --format=csv,noheader,nounits 2>&1
            echo "exit $?"
            grep -sH "Device Minor" /proc/driver/nvidia/gpus/*/information
            case $1 in *utilization.decoder*) ;; *) timeout -s KILL "$2" nvidia-smi --query --display=UTILIZATION ;; esac
            true' sh "$1" "$seconds"
}

# slurm WHAT USERS SEPARATOR   USERS is a comma list, * for everyone, or empty for this user.
slurm() (
    # A person's own defaults must not filter or restyle the listing.
    for name in $(env | sed -n 's/^\(S\(QUEUE\|INFO\|CONTROL\)_[A-Z_0-9]*\)=.*/\1/p'); do unset "$name"; done
    unset SLURM_CLUSTERS SLURM_JSON SLURM_YAML
    export SLURM_TIME_FORMAT=%s
    case $2 in '') who=--me ;; \*) who= ;; *[!A-Za-z0-9_.,@\\\$-]*) return ;; *) who=--user=$2 ;; esac
    case $3 in *[!A-Za-z0-9]*) return ;; esac
    section uid
    id -u
    section user
    id -un
    case $1 in
    json) run out squeue --json --all --states=R,CF,S,ST,SI,RS $who ;;
    jobs) run out squeue --noheader --all --array --states=R,CF,S,ST,SI,RS $who \
        "--format=$3%A$3%i$3%T$3%u$3%S$3%e$3%N$3%P$3%a$3%Z$3%j$3%k$3" ;;
    detail) run out scontrol --all --details show job ;;
    nodes) run out sinfo --noheader --all --Node --format=%N,%o ;;
    pending) run out squeue --noheader --all --array --states=PD \
        "--Format=Reason:$3,UserName:$3,EligibleTime:$3,NumNodes:$3,MaxNodes:$3,NumTasks:$3,tres-per-node:$3,tres-per-job:$3,tres-per-task:$3,Partition:$3,Feature:$3,Name:$3" ;;
    gres) run out sinfo --noheader --all --Node "--Format=NodeList:$3,Partition:$3,StateCompact:$3,Gres:$3,GresUsed:$3,Features:$3" ;;
    esac
)

# condor PROGRAM   Only these attributes are asked for. The others hold commands and environments.
condor() {
    slot=Name,Machine,SlotType,State,AssignedGPUs,DetectedGPUs,TotalGPUs,GlobalJobId,RemoteUser,JobStart
    job=GlobalJobId,JobBatchName,JobStatus,Owner,RemoteHost,AssignedGPUs,RequestGPUs,JobCurrentStartDate
    case $1 in
    condor_status) run out condor_status -json -constraint 'TotalGPUs > 0' \
        -attributes "$slot,EnteredCurrentState,DaemonStartTime,Draining,BackfillSlot" ;;
    condor_q) run out condor_q -global -allusers -json -constraint 'RequestGPUs > 0 && JobStatus <= 2' \
        -attributes "$job,EnteredCurrentStatus" ;;
    esac
}

boot= clear= cores= found=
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
    case $seconds in 0* | *[!0-9]*) verb= ;; esac
    # A program stuck in the kernel outlives its time limit. The reader of its pipe then keeps this shell
    # waiting, so that no second one is started. head also sends a whole reply as one packet.
    case $verb in
    gpus) prepare_gpus; { gpus "$@"; section end; } | head -c 2000000 ;;
    phases) phases "$@"; section end ;;
    slurm) find_scheduler; { slurm "$@"; section end; } | cat ;;
    step) find_scheduler; { step "$@"; section end; } | cat ;;
    condor) find_scheduler; { condor "$@"; section end; } | cat ;;
    *) section end ;;
    esac
done
exit 0
}
