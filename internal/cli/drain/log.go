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
// oldest process: the kubelet throws a hook's own output away. If our own
// output already goes there, writes are dropped, so that no line appears twice.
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
	return lossyWriter{file}, nil
}

// lossyWriter drops a line that the log does not take within a second, so that
// a full pipe stops neither the drain nor its other output.
type lossyWriter struct{ file *os.File }

func (w lossyWriter) Write(line []byte) (int, error) {
	_ = w.file.SetWriteDeadline(time.Now().Add(time.Second)) // Plain files have no deadline, and need none.
	_, _ = w.file.Write(line)
	return len(line), nil
}

func (w lossyWriter) Close() error { return w.file.Close() }
