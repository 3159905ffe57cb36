//go:build !windows

package mysqltest

import (
	"os/exec"
	"strconv"
)

// watch kills the process pid and removes dir once this process ends, however
// it ends, unless dismiss was called. A shell waits for its input to close.
func watch(pid int, dir string) (dismiss func(), err error) {
	const script = `trap '' INT TERM HUP QUIT; read -r _; kill -9 "$1"; sleep 1; rm -rf "$2"`
	watcher := exec.Command("sh", "-c", script, "sh", strconv.Itoa(pid), dir)
	if _, err := watcher.StdinPipe(); err != nil {
		return nil, err
	}
	return func() { _, _ = watcher.Process.Kill(), watcher.Wait() }, watcher.Start()
}
