# shellcheck shell=bash disable=SC2034
# What the launcher, the node and tests/cluster/run all know.

unsuitable_machine=69
node_ipv4=192.0.2.1
node_ipv6=fd00:1::1
controllers=(blkio cpu cpuacct cpuset devices freezer memory pids systemd)

# await WHAT COMMAND...: repeats the command until it succeeds.
await() {
    local what="$1" end=$((SECONDS + 180)) said
    shift
    until said="$("$@" 2>&1)"; do
        if ((SECONDS > end)); then
            echo "waited in vain for $what; the logs are in target/cluster/log. The last attempt said: $said" >&2
            return 1
        fi
        sleep 0.4
    done
}
