package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"syscall"
)

const utf8Locale = "C.UTF-8"

// tiedCommand has the kernel send onOrphan when the thread that started the
// process ends.
func tiedCommand(onOrphan syscall.Signal, name string, args ...string) *exec.Cmd {
	cmd := exec.Command(name, args...)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: onOrphan}
	return cmd
}

// children reads /proc because small images have no ps.
func children(parent int) ([]int, error) {
	entries, err := os.ReadDir("/proc")
	if err != nil {
		return nil, fmt.Errorf("list processes: %w", err)
	}
	wanted := fmt.Appendf(nil, "\nPPid:\t%d\n", parent)
	var pids []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil {
			continue
		}
		status, err := os.ReadFile("/proc/" + entry.Name() + "/status")
		if err == nil && bytes.Contains(status, wanted) {
			pids = append(pids, pid)
		}
	}
	return pids, nil
}
