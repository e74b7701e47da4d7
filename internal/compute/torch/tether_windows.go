package torch

import (
	"os/exec"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

// A tether ends the child, and whatever that started, when the worker ends.
// They run in a job that dies with its only handle, which the worker holds.
type tether struct {
	job  windows.Handle
	once sync.Once
}

func startTethered(cmd *exec.Cmd) (*tether, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	t := &tether{job: job}
	if err := t.start(cmd); err != nil {
		t.cut()
		return nil, err
	}
	return t, nil
}

func (t *tether) start(cmd *exec.Cmd) error {
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err := windows.SetInformationJobObject(t.job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		return err
	}

	cmd.SysProcAttr = &syscall.SysProcAttr{CreationFlags: windows.CREATE_NEW_PROCESS_GROUP} // deaf to Ctrl-C
	if err := cmd.Start(); err != nil {
		return err
	}
	// The child runs no user code before it is sent its source, which comes later.
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE, false, uint32(cmd.Process.Pid))
	if err == nil {
		err = windows.AssignProcessToJobObject(t.job, process)
		_ = windows.CloseHandle(process)
	}
	if err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	}
	return err
}

// cut kills the job.
func (t *tether) cut() {
	t.once.Do(func() { _ = windows.CloseHandle(t.job) })
}
