package mysqltest

import (
	"fmt"
	"os"
	"os/exec"
)

// watch kills the process pid and removes dir once this process ends, however
// it ends, unless dismiss was called.
func watch(pid int, dir string) (dismiss func(), err error) {
	const script = "Wait-Process %d; taskkill /F /T /PID %d; Start-Sleep 1; Remove-Item -Recurse -Force -LiteralPath $env:DATA"
	watcher := exec.Command("powershell", "-NoProfile", "-Command", fmt.Sprintf(script, os.Getpid(), pid))
	watcher.Env = append(os.Environ(), "DATA="+dir)
	return func() { _, _ = watcher.Process.Kill(), watcher.Wait() }, watcher.Start()
}
