//go:build !linux

package rig

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

const utf8Locale = "en_US.UTF-8"

// watchParent becomes the command, leaving a subshell that signals the process
// group once the command has lost its parent or ended.
const watchParent = `signal=$1; shift
(while [ "$(ps -o ppid= -p $$)" -eq $PPID ]; do sleep 1; done; kill -$signal 0) <&- >/dev/null 2>&1 &
exec "$@"`

// tiedCommand stands in for the parent-death signal that only Linux has.
func tiedCommand(onOrphan syscall.Signal, name string, args ...string) *exec.Cmd {
	cmd := exec.Command("/bin/sh", append([]string{"-c", watchParent, "sh", strconv.Itoa(int(onOrphan)), name}, args...)...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd
}

func children(parent int) ([]int, error) {
	table, err := exec.Command("ps", "-A", "-o", "pid=", "-o", "ppid=").Output()
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	var pids []int
	for line := range strings.Lines(string(table)) {
		var pid, ppid int
		if _, err := fmt.Sscan(line, &pid, &ppid); err == nil && ppid == parent {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}
