package drain

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"
)

// OpenLog opens the container's log, which is the standard output of its
// oldest process: the kubelet throws a hook's own output away. If that is
// where own already leads, what is written is dropped, so as not to say
// everything twice.
func (c *Container) OpenLog(own *os.File) (io.WriteCloser, error) {
	all, err := c.processes()
	if err != nil {
		return nil, err
	}
	if len(all) == 0 {
		return nil, errors.New("the container has no other process")
	}
	return openLog(fmt.Sprintf("%s/%d/fd/1", procRoot, all[0].pid), own)
}

func openLog(name string, own *os.File) (io.WriteCloser, error) {
	theirs, theirErr := os.Stat(name)
	ours, ourErr := own.Stat()
	if theirErr == nil && ourErr == nil && os.SameFile(theirs, ours) {
		name = os.DevNull
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		return nil, err
	}
	return impatient{file}, nil
}

// impatient drops what the log does not take, so that a pipe which nobody
// empties stops neither the drain nor its other output.
type impatient struct{ file *os.File }

func (w impatient) Write(line []byte) (int, error) {
	_ = w.file.SetWriteDeadline(time.Now().Add(time.Second)) // Plain files have no deadline, and need none.
	_, _ = w.file.Write(line)
	return len(line), nil
}

func (w impatient) Close() error { return w.file.Close() }
