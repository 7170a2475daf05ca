# Access to the node's simulated kernel from the driver image. It needs a privileged pod with hostPID.
NODE=/proc/1/root
SIMULATOR=/usr/lib/simulator

is_lab_node() { [ -x $NODE/usr/bin/.simulated-container ]; }

# A container's own /sys and /proc are the real kernel's, so mask them with links to the node's.
mount_kernel_files() {
    for path in /sys/module /proc/driver; do
        [ ! -d $path ] || [ -L $path/nvidia ] || [ $path -ef $NODE$path ] ||
            mount -o bind $SIMULATOR$path $path || return
    done
}

run_on_node() {
    is_lab_node || {
        echo "${0##*/}: this needs a privileged pod with hostPID, on a lab node" >&2
        return 1
    }
    nsenter -t 1 -m -- "$@"
}

# Runs a step of sim/installer.py on this process's root.
run_step() { run_on_node /usr/bin/.simulated-container $$ "$@"; }
